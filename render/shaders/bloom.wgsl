#include "filter.wgsl"

#if BRIGHT
// A highlight that is smaller than a pixel comes and goes as things move, so no one pixel may give off much.
const MOST = 32.0;

fn above_threshold(pixel: vec2f) -> vec3f {
    let light = loaded(pixel).rgb;
    let peak = max(max(light.r, light.g), max(light.b, 1e-4));
    let over = max(peak - parameter(0u), 0.0);
    return light * (over / (1.0 + over / MOST) / peak);
}

fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let middle = pixel * 2.0;
    let upper = above_threshold(middle - 0.5) + above_threshold(middle + vec2f(0.5, -0.5));
    return vec4f((upper + above_threshold(middle + 0.5) + above_threshold(middle + vec2f(-0.5, 0.5))) / 4.0, 1.0);
}
#else
fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let reach = 0.5 / vec2f(textureDimensions(color_image));
    let aside = reach * vec2f(1.0, -1.0);
    let glow = sampled(uv + reach) + sampled(uv - reach) + sampled(uv + aside) + sampled(uv - aside);
    return vec4f(glow.rgb * (parameter(0u) / 4.0), parameter(1u));
}
#endif
