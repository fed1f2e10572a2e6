#include "filter.wgsl"

fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
#if HALVING
    // A tent of 1, 3, 3, 1, which keeps the light of a pixel wherever that lies.
    let reach = 0.375 / given.size;
    let aside = reach * vec2f(1.0, -1.0);
    return (sampled(uv + reach) + sampled(uv - reach) + sampled(uv + aside) + sampled(uv - aside)) / 4.0;
#else
    return loaded(uv * vec2f(textureDimensions(color_image)));
#endif
}
