// A pass that works out each pixel by itself, with `fn filtered(uv: vec2f, pixel: vec2f) -> vec4f`.
#include "view_data.wgsl"
#include "whole_screen.wgsl"

struct FilterData {
    size: vec2f,  // Of what it draws.
    numbers: array<vec4f, 3>,
}

@group(0) @binding(1) var<uniform> given: FilterData;
@group(0) @binding(2) var color_image: texture_2d<f32>;
@group(0) @binding(3) var second_image: texture_2d<f32>;
@group(0) @binding(4) var surfaces: texture_2d<u32>;  // One more than the instance, and the bits of its depth.
@group(0) @binding(5) var smoothly: sampler;
@group(0) @binding(6) var<storage> rows: array<u32>;

const FAR_AWAY = 3e38;

fn parameter(index: u32) -> f32 {
    return given.numbers[index >> 2u][index & 3u];
}

fn sampled(uv: vec2f) -> vec4f {
    return textureSampleLevel(color_image, smoothly, uv, 0.0);
}

fn within(pixel: vec2f, size: vec2u) -> vec2i {
    return clamp(vec2i(floor(pixel)), vec2i(0), vec2i(size) - 1);
}

// With 0 for NaN, and the largest number for infinity. It goes by the bits, since a compiler may assume neither occurs.
fn loaded(pixel: vec2f) -> vec4f {
    let texel = textureLoad(color_image, within(pixel, textureDimensions(color_image)), 0);
    let is_nan = (bitcast<vec4u>(texel) & vec4u(0x7FFFFFFFu)) > vec4u(0x7F800000u);
    return select(clamp(texel, vec4f(0.0), vec4f(65504.0)), vec4f(0.0), is_nan);
}

// In metres along the camera's axis.
fn depth_of(pixel: vec2f) -> f32 {
    let found = textureLoad(surfaces, within(pixel, textureDimensions(surfaces)), 0);
    return select(bitcast<f32>(found.y), FAR_AWAY, found.x == 0u);
}

fn to_srgb(light: vec3f) -> vec3f {
    return select(1.055 * pow(max(light, vec3f(1e-9)), vec3f(1.0 / 2.4)) - 0.055, light * 12.92, light <= vec3f(0.0031308));
}

@fragment
fn fragment_main(corner: Corner) -> @location(0) vec4f {
    let pixel = floor(corner.uv * given.size) + 0.5;
    return filtered(pixel / given.size, pixel);
}
