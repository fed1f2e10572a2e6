// The alpha that a cut-out is tested by. A mipmap's is a mean, which sinks below the cutoff where leaves are
// sparse and rises above it where they are dense. So the picture itself is read, at points within the pixel:
// the share of them that pass is then the same at any distance. Mipmaps that are scaled to keep their coverage
// (Castano 2010) would hold for one cutoff and one tint only, and fail on a regular pattern such as a fence.

// Where the four samples of MSAA lie, from the middle of the pixel.
const SAMPLE_X = vec4f(-0.125, 0.375, -0.375, 0.125);
const SAMPLE_Y = vec4f(-0.375, -0.125, 0.125, 0.375);

struct Footprint {
    uv: vec2f,
    axes: mat2x2f,  // From pixels to uvs. Zero for a magnified picture, which is read in the middle only.
    jitter: vec2f,  // Up to half a pixel, so that a regular pattern does not beat with the pixels.
}

fn footprint_of(uv: vec2f, pixel: vec2f) -> Footprint {
    let axes = mat2x2f(dpdx(uv), dpdy(uv));
    let size = vec2f(textureDimensions(color_map));
    let texels = max(length(axes[0] * size), length(axes[1] * size));
    // Roberts's R2 sequence, which spreads evenly over any patch of pixels.
    let noise = fract(floor(pixel) * mat2x2f(0.7548777, 0.5698403, 0.5698403, 0.2451223)) - 0.5;
    return Footprint(uv, axes * saturate(texels - 1.0), noise * saturate(texels / 2.0 - 1.0));
}

fn alpha_at(footprint: Footprint, offset: vec2f) -> f32 {
    return textureSampleLevel(color_map, color_sampler, footprint.uv + footprint.axes * offset, 0.0).a;
}

fn pixel_alpha(footprint: Footprint) -> f32 {
    return alpha_at(footprint, footprint.jitter);
}

// A bit for each sample whose alpha, times `factor`, reaches the cutoff.
fn passing_samples(footprint: Footprint, factor: f32) -> u32 {
    var mask = 0u;
    for (var each = 0u; each < 4u; each++) {
        let alpha = alpha_at(footprint, vec2f(SAMPLE_X[each], SAMPLE_Y[each]) + footprint.jitter / 2.0);
        mask |= u32(alpha * factor >= material.cutoff) << each;
    }
    return mask;
}
