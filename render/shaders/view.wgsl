// What a camera or a shadow map sees. Positions are along the world's axes, with the eye as origin.

struct Sun {
    toward: vec4f,
    light: vec4f,
}

struct View {
    to_clip: mat4x4f,
    eye: vec3f,
    time: f32,
    right: vec3f,
    half_width: f32,
    up: vec3f,
    half_height: f32,
    back: vec3f,
    orthographic: f32,
    pixels: vec4f,
    sky_light: vec3f,
    exposure: f32,
    ground_light: vec3f,
    tone_mapping: f32,
    fog_color: vec3f,
    fog_density: f32,
    background: vec3f,
    fog_start: f32,
    sun_count: f32,
    lamp_words: f32,
    cascades: f32,
    skybox_levels: f32,
    cascade_ends: vec4f,
    cascade_texels: vec4f,
    suns: array<Sun, 4>,
    to_shadow: array<mat4x4f, 4>,
}

@group(0) @binding(0) var<uniform> view: View;
@group(0) @binding(9) var skybox: texture_cube<f32>;
@group(0) @binding(10) var skybox_sampler: sampler;

fn toward_eye(position: vec3f) -> vec3f {
    return select(-normalize(position), view.back, view.orthographic > 0.0);
}

fn sky(direction: vec3f, level: f32) -> vec3f {
    // A cube map is left-handed, and would be mirrored from inside.
    return textureSampleLevel(skybox, skybox_sampler, direction * vec3f(1.0, 1.0, -1.0), level).rgb;
}
