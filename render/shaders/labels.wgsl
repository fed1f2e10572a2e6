// Text and bars: rectangles of whole pixels, at the depth of a point in the world.
#include "view.wgsl"

struct Label {
    anchor: vec3f,
    max_distance: f32,
    area: vec4f,  // From the anchor's pixel, and its size.
    source: vec4f,  // In the atlas. A bar has its value first, and no size.
    color: u32,
    second_color: u32,
    layers: u32,
    on_top: u32,
}

@group(1) @binding(1) var<storage> labels: array<Label>;
@group(1) @binding(3) var atlas: texture_2d<f32>;

struct Between {
    @builtin(position) clip: vec4f,
    @location(0) local: vec2f,
    @location(1) @interpolate(flat) source: vec4f,
    @location(2) @interpolate(flat) color: vec4f,
    @location(3) @interpolate(flat) second_color: vec4f,
}

@vertex
fn vertex_main(@builtin(vertex_index) vertex: u32) -> Between {
    let label = labels[vertex / 6u];
    let offset = label.anchor - view.eye;
    let clip = view.to_clip * vec4f(offset, 1.0);
    let local = corner_of(vertex) * label.area.zw;
    let pixel = floor((clip.xy / clip.w * vec2f(0.5, -0.5) + 0.5) * view.pixels.zw + 0.5) + label.area.xy + local;
    let is_shown = clip.w > 0.0 && (label.layers & view.layers) != 0u && length(offset) <= label.max_distance;
    let depth = select(clip.z / clip.w, 1.0, label.on_top != 0u);
    let place = vec4f((pixel / view.pixels.zw - 0.5) * vec2f(2.0, -2.0), depth, 1.0);
    let source = select(label.source, vec4f(saturate(label.source.x) * label.area.z, 0.0, 0.0, 0.0), label.source.z == 0.0);
    let color = to_linear(unpack4x8unorm(label.color));
    return Between(select(vec4f(0.0, 0.0, -1.0, 1.0), place, is_shown), local, source, color, to_linear(unpack4x8unorm(label.second_color)));
}

fn ink(in: Between, offset: vec2f) -> f32 {
    return textureLoad(atlas, vec2i(in.source.xy + clamp(in.local + offset, vec2f(0.5), in.source.zw - 0.5)), 0).r;
}

@fragment
fn fragment_main(in: Between) -> @location(0) vec4f {
    if in.source.z == 0.0 {
        return mix(in.second_color, in.color, saturate(in.source.x - floor(in.local.x)));
    }
    let beside = ink(in, vec2f(1.0, 0.0)) + ink(in, vec2f(-1.0, 0.0)) + ink(in, vec2f(0.0, 1.0)) + ink(in, vec2f(0.0, -1.0));
    let letter = ink(in, vec2f(0.0));
    let edge = saturate(beside) * in.second_color.a * (1.0 - letter);
    let color = (in.color.rgb * letter + in.second_color.rgb * edge) / max(letter + edge, 1e-6);
    return vec4f(color, (letter + edge) * in.color.a);
}
