// The overlay's shapes. Colours are sRGB, and blend as bytes.

struct Quad {
    axes: vec4f,  // From local units to pixels,
    origin: vec2f,  // and the pixel of the local origin.
    picture_size: vec2f,
    clip: vec4f,
    color: vec4f,
    area: vec4f,
    // A box's centre and half size; an arc's centre, middle angle and half angle; a path's first segment
    // and their number; or the texels of an image or a line of text.
    shape: vec4f,
    stroke: f32,
    radius: f32,
    unused: f32,
    kind: f32,
}

const BOX = 0.0;
const ARC = 1.0;
const PATH = 2.0;
const IMAGE = 3.0;

@group(0) @binding(0) var<storage> quads: array<Quad>;
@group(0) @binding(1) var<storage> segments: array<vec4f>;
@group(0) @binding(2) var atlas: texture_2d<f32>;
@group(0) @binding(3) var atlas_sampler: sampler;
@group(0) @binding(4) var image: texture_2d<f32>;
@group(0) @binding(5) var image_sampler: sampler;

struct Between {
    @builtin(position) place: vec4f,
    @location(0) local: vec2f,
    @location(1) corner: vec2f,
    @location(2) @interpolate(flat) color: vec4f,
    @location(3) @interpolate(flat) clip: vec4f,
    @location(4) @interpolate(flat) shape: vec4f,
    @location(5) @interpolate(flat) style: vec3f,
    @location(6) pixel: vec2f,  // Within the viewport, which `place` is not.
}

@vertex
fn vertex_main(@builtin(vertex_index) vertex: u32) -> Between {
    let quad = quads[vertex / 6u];
    let corner = vec2f(f32(0x16u >> vertex % 6u & 1u), f32(0x34u >> vertex % 6u & 1u));
    let local = select(quad.area.xy, quad.area.zw, corner > vec2f(0.5));
    let pixel = quad.axes.xy * local.x + quad.axes.zw * local.y + quad.origin;
    let place = vec4f((pixel / quad.picture_size * 2.0 - 1.0) * vec2f(1.0, -1.0), 0.0, 1.0);
    let color = vec4f(quad.color.rgb, 1.0) * quad.color.a;
    let style = vec3f(quad.stroke, quad.radius, quad.kind);
    return Between(place, local, corner, color, quad.clip, quad.shape, style, pixel);
}

fn to_segment(point: vec2f, start: vec2f, end: vec2f) -> f32 {
    let along = end - start;
    return distance(point, start + along * saturate(dot(point - start, along) / max(dot(along, along), 1e-20)));
}

fn to_box(point: vec2f, half_size: vec2f, radius: f32) -> f32 {
    let beyond = abs(point) - half_size + radius;
    let outside = select(length(max(beyond, vec2f(0.0))), max(max(beyond.x, beyond.y), 0.0), radius == 0.0);
    return outside + min(max(beyond.x, beyond.y), 0.0) - radius;
}

fn to_arc(point: vec2f, radius: f32, middle: f32, half_angle: f32, is_filled: bool) -> f32 {
    let axis = vec2f(cos(middle), sin(middle));
    let folded = vec2f(dot(point, axis), abs(point.x * axis.y - point.y * axis.x));
    let tip = vec2f(cos(half_angle), sin(half_angle)) * radius;
    let is_within = folded.y * tip.x <= folded.x * tip.y;
    let to_rim = length(point) - radius;
    if !is_filled {
        return select(distance(folded, tip), to_rim, is_within);
    }
    let to_side = to_segment(folded, vec2f(0.0), tip);
    return select(to_side, max(to_rim, -to_side), is_within);
}

fn to_path(point: vec2f, first: u32, count: u32) -> f32 {
    var nearest = 1e30;
    var is_inside = false;
    for (var at = first; at < first + count; at++) {
        let segment = segments[at];
        nearest = min(nearest, to_segment(point, segment.xy, segment.zw));
        if (segment.y > point.y) != (segment.w > point.y) {
            is_inside = is_inside != (mix(segment.x, segment.z, (point.y - segment.y) / (segment.w - segment.y)) > point.x);
        }
    }
    return select(nearest, -nearest, is_inside);
}

@fragment
fn fragment_main(in: Between) -> @location(0) vec4f {
    let stroke = in.style.x;
    let kind = in.style.z;
    let across = dpdx(in.local);
    let down = dpdy(in.local);
    let pixel = sqrt(abs(across.x * down.y - across.y * down.x));
    let unclamped = in.shape.xy + in.corner * in.shape.zw;
    let texel = clamp(unclamped, in.shape.xy + 0.5, in.shape.xy + max(in.shape.zw - 0.5, vec2f(0.5)));
    let image_size = vec2f(textureDimensions(image));
    let slopes = vec4f(dpdx(unclamped), dpdy(unclamped)) / image_size.xyxy;
    let middle = floor(in.pixel) + 0.5;
    if any(middle < in.clip.xy) || any(middle >= in.clip.zw) {
        return vec4f(0.0);
    }
    if kind == IMAGE {
        return in.color * textureSampleGrad(image, image_sampler, texel / image_size, slopes.xy, slopes.zw);
    }
    if kind > IMAGE {
        return in.color * textureSampleLevel(atlas, atlas_sampler, texel / vec2f(textureDimensions(atlas)), 0.0).r;
    }
    var apart = 0.0;
    if kind == BOX {
        apart = to_box(in.local - in.shape.xy, in.shape.zw, in.style.y);
    } else if kind == ARC {
        apart = to_arc(in.local - in.shape.xy, in.style.y, in.shape.z, in.shape.w, stroke == 0.0);
    } else {
        apart = to_path(in.local, u32(in.shape.x), u32(in.shape.y));
    }
    if stroke > 0.0 {
        return in.color * min(saturate(0.5 - (abs(apart) - stroke / 2.0) / pixel), stroke / pixel);
    }
    return in.color * saturate(0.5 - apart / pixel);
}
