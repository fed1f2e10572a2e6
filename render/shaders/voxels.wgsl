// Pages of packed quads, as systems/voxel/mesher.py lays them out. An instance is a page.
#include "view.wgsl"
#include "lighting.wgsl"

const PAGE = 64u;
// Merged quads meet in T-junctions. Each overlaps its neighbours by this share of its distance, which is a
// small part of a pixel, so that no pinholes open.
const OVERLAP = 2e-4;

struct Place {
    axes: mat3x3f,
    corner: vec3f,  // From the eye.
    instance: u32,
    tint: vec4f,
}

@group(1) @binding(0) var<storage> quads: array<vec2u>;
@group(1) @binding(1) var<storage> places: array<Place>;
@group(2) @binding(0) var tiles: texture_2d<f32>;

struct Between {
    @builtin(position) clip: vec4f,
    @location(0) position: vec3f,
    @location(1) along: vec2f,  // In voxels, along u and v.
    @location(2) @interpolate(flat) normal: vec3f,
    @location(3) @interpolate(flat) words: vec3u,  // The face, the quad's second word, and the instance.
    @location(4) @interpolate(flat) tint: vec4f,
}

fn extent_of(word: u32) -> vec2f {
    return vec2f((vec2u(word) >> vec2u(16u, 21u) & vec2u(31u)) + 1u);
}

@vertex
fn vertex_main(@builtin(vertex_index) vertex: u32, @location(0) page: vec2u) -> Between {
    var out: Between;
    if vertex >> 2u >= (page.y & 127u) {
        out.clip = vec4f(0.0, 0.0, -1.0, 1.0);
        return out;
    }
    let quad = quads[page.x * PAGE + (vertex >> 2u)];
    let place = places[page.y >> 7u];
    let face = quad.x >> 24u;
    let u = select(place.axes[0], place.axes[1], face < 2u);
    let v = select(place.axes[1], place.axes[2], face < 4u);
    let out_of = place.axes * vec3f(vec3u(face >> 1u) == vec3u(0u, 1u, 2u));
    let across = cross(u, v);
    let is_turned = (dot(across, out_of) > 0.0) != ((face & 1u) == 1u);
    var corner = vec2f(f32(vertex & 1u), f32(vertex >> 1u & 1u));
    corner = select(corner, corner.yx, is_turned);
    let low = vec3f(vec3u(quad.x) >> vec3u(0u, 8u, 16u) & vec3u(255u));
    out.along = corner * extent_of(quad.y);
    out.position = place.corner + (place.axes * low + out_of * f32(face & 1u) + u * out.along.x + v * out.along.y);
#if OPAQUE and not DEPTH
    let size = select(length(out.position), view.half_height, view.orthographic > 0.0);
    let more = (corner * 2.0 - 1.0) * size * OVERLAP * inverseSqrt(vec2f(dot(u, u), dot(v, v)));
    out.along += more;
    out.position += u * more.x + v * more.y;
#endif
    out.clip = view.to_clip * vec4f(out.position, 1.0);
    out.normal = normalize(select(across, -across, is_turned));
    out.words = vec3u(face, quad.y, place.instance);
    out.tint = place.tint;
    return out;
}

// Texels are fetched by number, from inside the tile, so none of another tile's can bleed in.
fn texel(tile: vec2u, uv: vec2f, level: u32) -> vec4f {
    let side = textureDimensions(tiles).x / 3u >> level;
    return textureLoad(tiles, tile * side + min(vec2u(uv * f32(side)), vec2u(side - 1u)), i32(level));
}

fn tile_color(face: u32, id: u32, along: vec2f, footprint: f32) -> vec4f {
    let size = textureDimensions(tiles);
    let side = size.x / 3u;
    let tile = vec2u(select(1u, 2u * (3u - face), face >> 1u == 1u), min(id, size.y / side) - 1u);
    // Seen from outside, a side's tile is upright and not mirrored.
    var uv = select(along, along.yx, face < 2u);
    uv.x = select(uv.x, -uv.x, face == 1u || face == 4u);
    uv.y = select(-uv.y, uv.y, face == 3u);
    let level = clamp(log2(footprint * f32(side)) + 0.5, 0.0, f32(firstTrailingBit(side)));
    var color = mix(texel(tile, fract(uv), u32(level)), texel(tile, fract(uv), u32(ceil(level))), fract(level));
#if not OPAQUE
    color.a = texel(tile, fract(uv), 0u).a;  // Or leaves would thin out with distance, and lose their shadows.
#endif
    return color;
}

struct Written {
#if PICTURE
    @location(0) color: vec4f,
#endif
#if ENTITIES
    @location(0) found: vec2u,
#endif
#if DEPTH
    @builtin(sample_mask) samples: u32,
#endif
}

@fragment
fn fragment_main(in: Between) -> Written {
    var out: Written;
    let extent = extent_of(in.words.y);
    let along = clamp(in.along, vec2f(1e-3), extent - 1e-3);
    let steps = vec2f(length(dpdx(in.along)), length(dpdy(in.along)));
    let footprint = max(sqrt(steps.x * steps.y), max(steps.x, steps.y) / 2.0);
    let color = tile_color(in.words.x, in.words.y & 255u, along, max(footprint, 1e-6)) * vec4f(in.tint.rgb, 1.0);
#if CUTOUT
    if color.a < 0.98 {
        discard;
    }
#endif
#if BLEND
    if color.a >= 0.98 || color.a < 0.01 {
        discard;
    }
#endif
#if DEPTH
    out.samples = 0xFFFFFFFFu;
#endif
#if ENTITIES
    out.found = vec2u(in.words.z + 1u, bitcast<u32>(-dot(in.position, view.back)));
#endif
#if PICTURE
    let corners = vec4f(vec4u(in.words.y) >> vec4u(8u, 10u, 12u, 14u) & vec4u(3u));
    let edges = mix(corners.xz, corners.yw, along.x / extent.x);
    let open = 0.34 + 0.22 * mix(edges.x, edges.y, along.y / extent.y);
    let normal = select(-in.normal, in.normal, dot(in.normal, toward_eye(in.position)) >= 0.0);
    let surface = Surface(in.position + view.eye, normal, along, color * open, 0.0, 1.0, vec3f(0.0), 1.0);
    let light = exposed(lit(surface, in.position, normal, in.clip.xy), in.clip.xy);
    out.color = mix(vec4f(view.fog_color, 1.0), vec4f(light, 0.0), clarity(in.position));
#if BLEND
    out.color.a = color.a;
#endif
#endif
    return out;
}
