#include "filter.wgsl"

fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let light = loaded(pixel);
    return vec4f(mix(tone_mapped(light.rgb, pixel), saturate(light.rgb), saturate(light.a)), 1.0);
}
