#include "filter.wgsl"

fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let color = to_srgb(saturate(loaded(pixel).rgb));
    let size = vec2f(textureDimensions(second_image));
    let place = color * (size.y - 1.0);
    let square = min(floor(place.b), size.y - 2.0);
    let low = (place.rg + 0.5 + vec2f(square * size.y, 0.0)) / size;
    let below = textureSampleLevel(second_image, smoothly, low, 0.0).rgb;
    let above = textureSampleLevel(second_image, smoothly, low + vec2f(1.0 / size.y, 0.0), 0.0).rgb;
    return to_linear(vec4f(mix(color, mix(below, above, place.b - square), parameter(0u)), 1.0));
}
