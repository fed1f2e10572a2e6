// What all the shaders of the scene share.
#include "view_data.wgsl"

@group(0) @binding(9) var skybox: texture_cube<f32>;
@group(0) @binding(10) var skybox_sampler: sampler;
@group(0) @binding(12) var panorama: texture_2d<f32>;
@group(0) @binding(13) var panorama_sampler: sampler;

fn toward_eye(position: vec3f) -> vec3f {
    return select(-normalize(position), view.back, view.orthographic > 0.0);
}

// Within the camera's own part of the picture.
fn own_pixel(pixel: vec2f) -> vec2f {
#if HDR
    return pixel;
#else
    return pixel - view.pixels.xy;
#endif
}

// Of a rectangle's two triangles.
fn corner_of(vertex: u32) -> vec2f {
    return vec2f(f32(0x16u >> vertex % 6u & 1u), f32(0x34u >> vertex % 6u & 1u));
}

fn sky(direction: vec3f, level: f32) -> vec3f {
    // A cube map is left-handed, and would be mirrored from inside.
    return textureSampleLevel(skybox, skybox_sampler, direction * vec3f(1.0, 1.0, -1.0), level).rgb;
}

fn panorama_light(direction: vec3f, level: f32) -> vec3f {
    let across = view.panorama_cos * direction.x - view.panorama_sin * direction.z;
    let ahead = -view.panorama_sin * direction.x - view.panorama_cos * direction.z;
    let uv = vec2f(atan2(across, ahead + 1e-20) / 6.2831853 + 0.5, atan2(length(direction.xz), direction.y) / 3.1415927);
    return textureSampleLevel(panorama, panorama_sampler, uv, level).rgb * view.panorama_intensity;
}

// How much of something shows through the fog.
fn clarity(position: vec3f) -> f32 {
    let distance = select(length(position), -dot(position, view.back), view.orthographic > 0.0);
    return exp(-view.fog_density * max(distance - view.fog_start, 0.0));
}

// Light as the target takes it. An HDR target's alpha is the share of the pixel that is a colour already, as
// fog, the background and whatever is unlit are, and so is not to have its tones mapped.
fn exposed(light: vec3f, pixel: vec2f) -> vec3f {
#if HDR
    return min(light * view.exposure, vec3f(6e4));
#else
    return tone_mapped(light * view.exposure, pixel);
#endif
}
