#include "filter.wgsl"

// Metres across a pixel, at a depth.
fn pixel_size(depth: f32) -> f32 {
    return 2.0 * view.half_height * select(depth, 1.0, view.orthographic > 0.0) / given.size.y;
}

// In the camera's frame, with y downward and z ahead.
fn point_at(pixel: vec2f) -> vec3f {
    let depth = min(depth_of(pixel), 1e9);
    return vec3f((floor(pixel) + 0.5 - given.size / 2.0) * pixel_size(depth), depth);
}

// Toward the neighbour that is nearer in depth, which is the one on the same surface.
fn slope(here: vec3f, pixel: vec2f, way: vec2f) -> vec3f {
    let after = point_at(pixel + way) - here;
    let before = here - point_at(pixel - way);
    let is_first = dot(pixel, way) < 1.0;
    let is_last = dot(given.size - pixel, way) < 1.0;
    return select(before, after, is_first || (!is_last && abs(after.z) < abs(before.z)));
}

fn normal_at(here: vec3f, pixel: vec2f) -> vec3f {
    return normalize(cross(slope(here, pixel, vec2f(0.0, 1.0)), slope(here, pixel, vec2f(1.0, 0.0))));
}

#if BLUR
// Over the four by four pixels in which the samples' pattern repeats, as far as they lie in this one's plane.
fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let here = point_at(pixel);
    let normal = normal_at(here, pixel);
    var total = vec2f(loaded(pixel).r, 1.0) * 1e-3;
    for (var at = 0u; at < 16u; at++) {
        let other = pixel + vec2f(f32(at & 3u), f32(at >> 2u)) - 1.0;
        let apart = abs(dot(point_at(other) - here, normal)) / (pixel_size(here.z) + 0.05 * parameter(0u));
        total += vec2f(loaded(other).r, 1.0) * saturate(2.0 - apart);
    }
    return vec4f(total.x / total.y);
}
#else
const SAMPLES = 12u;

fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let here = point_at(pixel);
    if here.z >= 1e9 {
        return vec4f(1.0);
    }
    let normal = normal_at(here, pixel);
    let radius = parameter(0u);
    let reach = min(radius / pixel_size(here.z), given.size.y / 4.0);
    let cell = (u32(pixel.x) & 3u) + 4u * (u32(pixel.y) & 3u);
    var hidden = 0.0;
    for (var at = 0u; at < SAMPLES; at++) {
        let angle = f32(at) * 2.3999632 + f32(cell) * (6.2831853 * 7.0 / 16.0);
        let share = (f32(at) + (f32(cell) + 0.5) / 16.0) / f32(SAMPLES);
        let other = pixel + vec2f(cos(angle), sin(angle)) * max(reach * share, 1.0);
        let apart = point_at(other) - here;
        let distance = length(apart) + 1e-9;
        let is_shown = f32(all(other >= vec2f(0.0)) && all(other < given.size));
        hidden += is_shown * saturate(dot(apart, normal) / distance * 1.1 - 0.1) * saturate(2.0 - distance / radius * 1.2);
    }
    return vec4f(saturate(1.0 - hidden * parameter(1u) * 2.0 / f32(SAMPLES)));
}
#endif
