#include "filter.wgsl"

fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let out = saturate((length(uv * 2.0 - 1.0) / sqrt(2.0) - parameter(4u)) / (1.0 - parameter(4u)));
    return vec4f(mix(loaded(pixel).rgb, given.numbers[0].rgb, out * out * (3.0 - 2.0 * out) * parameter(3u)), 1.0);
}
