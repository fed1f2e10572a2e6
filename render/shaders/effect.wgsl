// What a user's `ScreenEffect` can use.
#include "filter.wgsl"

struct Pixel {
    color: vec3f,  // Linear.
    uv: vec2f,
    position: vec2f,  // From the top left.
    size: vec2f,  // Of the camera's picture.
}

fn color_at(uv: vec2f) -> vec3f {
    return sampled(uv).rgb;
}

fn depth_at(uv: vec2f) -> f32 {
    return depth_of(uv * given.size);
}

fn texture_at(uv: vec2f) -> vec4f {
    return textureSampleLevel(second_image, smoothly, uv, 0.0);
}

fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let here = loaded(pixel);
    return vec4f(effect(Pixel(here.rgb, uv, pixel, given.size)), here.a);
}
