// The vertex stage, for meshes, impostors and sprites.

struct Instance {
    position: vec3f,
    color: u32,
    rotation: vec4f,
    scale: vec3f,
    extra: u32,
}

struct DrawData {
    middle: vec3f,  // Of the mesh's box.
    matrix_row: f32,
    inverse_size: vec3f,
    weights_row: f32,
    vertex_count: f32,
    target_count: f32,
    radius: f32,
    inset: f32,  // Half a texel, if a sprite's frames must not bleed into each other.
    // A sliver of a texel for pixel art, or rounding would choose for each pixel that lies between two texels.
    nudge: f32,
}

// For a user's `displace`. All is in the mesh's frame but `origin`, which is the entity's place.
struct Vertex {
    position: vec3f,
    normal: vec3f,
    uv: vec2f,
    origin: vec3f,
}

@group(0) @binding(1) var<storage> instances: array<vec4u>;  // A row for each, and then two for each.
@group(0) @binding(2) var<storage> order: array<u32>;
@group(0) @binding(3) var<storage> palette_starts: array<u32>;  // Beside `order`.
@group(0) @binding(4) var<storage> palettes: array<vec4f>;
@group(2) @binding(0) var<uniform> draw: DrawData;
@group(2) @binding(1) var<storage> draw_rows: array<vec4f>;  // Morph targets, or a sheet's frames.

struct Between {
    @builtin(position) clip: vec4f,
    @location(0) position: vec3f,
    @location(1) color: vec4f,
#if NORMALS
    @location(2) normal: vec3f,
#endif
#if TEXTURED
    @location(3) uvs: vec4f,
#endif
#if CUBE_MAP
    @location(4) outward: vec3f,
#endif
#if IMPOSTOR or SPRITE
    @location(5) @interpolate(flat) shape: vec4f,  // A centre and a radius, or the limits of the uvs.
#endif
#if ENTITIES
    @location(6) @interpolate(flat) instance: u32,
#endif
#if IMPOSTOR and TEXTURED
    @location(7) @interpolate(flat) rotation: vec4f,
#endif
#if POSE_CAN_MIRROR
    @location(8) @interpolate(flat) handedness: f32,  // -1 if the pose has reversed the winding.
#endif
#if TRANSMISSION
    @location(9) thickness: f32,  // In metres.
#endif
}

fn instance_at(index: u32) -> Instance {
    let spot = instances[index];
    let form = arrayLength(&instances) / 3u + index * 2u;
    let rest = instances[form + 1u];
    return Instance(bitcast<vec3f>(spot.xyz), spot.w, bitcast<vec4f>(instances[form]), bitcast<vec3f>(rest.xyz), rest.w);
}

fn turned(rotation: vec4f, vector: vec3f) -> vec3f {
    let twice = cross(rotation.xyz, vector) * 2.0;
    return vector + twice * rotation.w + cross(rotation.xyz, twice);
}

fn moved_uv(uv: vec2f) -> vec2f {
    return vec2f(dot(material.to_u.xyz, vec3f(uv, 1.0)), dot(material.to_v.xyz, vec3f(uv, 1.0)));
}

fn placed(index: u32, color: u32, position: vec3f) -> Between {
    var out: Between;
    out.clip = view.to_clip * vec4f(position, 1.0);
    out.position = position;
    out.color = to_linear(unpack4x8unorm(color));
#if ENTITIES
    out.instance = index;
#endif
    return out;
}

#if IMPOSTOR
@vertex
fn vertex_main(@builtin(vertex_index) vertex: u32) -> Between {
    let index = order[vertex / 3u];
    let instance = instance_at(index);
    let scale = abs(instance.scale);
    let centre = instance.position - view.eye;
    let radius = draw.radius * max(scale.x, max(scale.y, scale.z));
    let facing = toward_eye(centre);
    let right = normalize(cross(view.up, facing) + view.right * 1e-4);
    // Seen from nearby, the outline is wider than the sphere where it crosses this plane.
    let squared = dot(centre, centre);
    let wider = sqrt(squared / max(squared - radius * radius, 1e-4 * squared));
    let corner = vertex % 3u;
    let place = vec2f(select(1.7321, -1.7321, corner == 1u) * f32(corner != 0u), select(-1.0, 2.0, corner == 0u));
    let reach = radius * select(wider, 1.0, view.orthographic > 0.0);
    var out = placed(index, instance.color, centre + (right * place.x + cross(facing, right) * place.y) * reach);
    out.shape = vec4f(centre, radius);
#if TRANSMISSION
    out.thickness = material.thickness.x * radius / draw.radius;
#endif
#if TEXTURED
    out.rotation = instance.rotation;
#endif
    return out;
}
#endif

#if SPRITE
// Its middle, for a pixel-perfect camera. The point that is rounded is the one that the entity is at, the middle or
// a corner, so a sprite that the camera follows holds still.
fn on_whole_pixels(instance: Instance) -> vec3f {
    let side = max(view.snap, 1e-9);
    let half = abs(instance.scale.xy) / (2.0 * side);
    let is_centred = (vec2u(instance.extra) >> vec2u(24u, 25u) & vec2u(1u)) != vec2u(0u);
    let middle = vec2f(dot(instance.position, view.right), dot(instance.position, view.up)) / side;
    let rounded = select(floor(middle - half + 0.5) + half, floor(middle + 0.5) + fract(half + 1e-3) - 1e-3, is_centred);
    let shift = select(vec2f(0.0), (rounded - middle) * side, view.snap > 0.0);
    return instance.position + view.right * shift.x + view.up * shift.y;
}

@vertex
fn vertex_main(@builtin(vertex_index) vertex: u32) -> Between {
    let index = order[vertex / 6u];
    let instance = instance_at(index);
    let corner = corner_of(vertex);
    var offset = turned(instance.rotation, vec3f(corner - 0.5, 0.0) * instance.scale);
    if (instance.extra >> 30u) != 0u {
        let local = (corner - 0.5) * instance.scale.xy;
        offset = view.right * local.x + view.up * local.y;
    }
    var out = placed(index, instance.color, on_whole_pixels(instance) - view.eye + offset);
    let frame = draw_rows[instance.extra & 0xFFFFFFu];
#if TEXTURED
    let inset = draw.inset * draw.inverse_size.xy;
    out.uvs = (mix(frame.xw, frame.zy, corner) + draw.nudge * draw.inverse_size.xy).xyxy;
    out.shape = frame + vec4f(inset, -inset);
#endif
    return out;
}
#endif

#if MESH
struct Attributes {
    @location(0) position: vec3f,
#if NORMALS
    @location(1) normal: vec3f,
#endif
#if UVS
    @location(2) uv: vec2f,
#endif
#if SECOND_UVS
    @location(3) second_uv: vec2f,
#endif
#if COLORS
    @location(4) color: vec4f,
#endif
#if SKINNED
    @location(5) joints: vec4u,
    @location(6) weights: vec4f,
#endif
}

fn matrix_at(row: u32) -> mat3x4f {
    return mat3x4f(palettes[row], palettes[row + 1u], palettes[row + 2u]);
}

// By the cofactors, which need no division and so survive a scale of zero.
fn carried_normal(a: vec3f, b: vec3f, c: vec3f, normal: vec3f) -> vec3f {
    let rows = mat3x3f(cross(b, c), cross(c, a), cross(a, b));
    return normal * rows * select(1.0, -1.0, dot(a, rows[0]) < 0.0);
}

@vertex
fn vertex_main(
    given: Attributes, @builtin(instance_index) at: u32, @builtin(vertex_index) vertex: u32
) -> Between {
    let index = order[at];
    let instance = instance_at(index);
    var position = given.position;
    var normal = vec3f(0.0, 1.0, 0.0);
    var uvs = vec4f(0.0);
#if NORMALS
    normal = given.normal;
#endif
#if UVS
    uvs = vec4f(moved_uv(given.uv), given.uv);
#endif
#if SECOND_UVS
    uvs = vec4f(uvs.xy, given.second_uv);
#endif
#if MORPHED
    for (var each = 0u; each < u32(draw.target_count); each++) {
        let weight = palettes[palette_starts[at] + u32(draw.weights_row) + (each >> 2u)][each & 3u];
        if weight != 0.0 {
            let row = (each * u32(draw.vertex_count) + vertex) * 2u;
            position += draw_rows[row].xyz * weight;
            normal += draw_rows[row + 1u].xyz * weight;
        }
    }
#endif
#if DISPLACE
    position = displace(Vertex(position, normal, uvs.xy, instance.position));
#endif
#if POSED
    let row = palette_starts[at] + u32(draw.matrix_row);
#if SKINNED
    let rows = row + given.joints * 3u;
    let matrix = matrix_at(rows.x) * given.weights.x + matrix_at(rows.y) * given.weights.y
        + matrix_at(rows.z) * given.weights.z + matrix_at(rows.w) * given.weights.w;
#else
    let matrix = matrix_at(row);
#endif
    position = vec4f(position, 1.0) * matrix;
    normal = carried_normal(matrix[0].xyz, matrix[1].xyz, matrix[2].xyz, normal);
#endif
    let scale = instance.scale;
    var out = placed(index, instance.color, instance.position - view.eye + turned(instance.rotation, position * scale));
#if NORMALS
    // Only the proportions count, and the fourth power of a scale is soon out of range.
    let shape = scale / max(max(abs(scale.x), abs(scale.y)), max(abs(scale.z), 1e-30));
    let stretch = shape.yzx * shape.zxy * select(1.0, -1.0, shape.x * shape.y * shape.z < 0.0);
    let outward = turned(instance.rotation, normal * stretch);
    out.normal = select(vec3f(0.0, 1.0, 0.0), normalize(outward), dot(outward, outward) > 0.0);
#endif
#if TEXTURED
    out.uvs = uvs;
#endif
#if CUBE_MAP
    out.outward = (given.position - draw.middle) * draw.inverse_size;
#endif
#if POSE_CAN_MIRROR
    out.handedness = select(1.0, -1.0, dot(matrix[0].xyz, cross(matrix[1].xyz, matrix[2].xyz)) < 0.0);
#endif
#if TRANSMISSION
    out.thickness = material.thickness.x * dot(abs(scale), vec3f(1.0 / 3.0));
#if POSED
    out.thickness *= (length(matrix[0].xyz) + length(matrix[1].xyz) + length(matrix[2].xyz)) / 3.0;
#endif
#endif
#if COLORS
    out.color *= given.color;
#endif
#if THIN
    // A line that lies on a surface wins over it.
    out.clip.z += select(out.clip.z * 0.002, 2e-6, view.orthographic > 0.0);
#endif
    return out;
}
#endif
