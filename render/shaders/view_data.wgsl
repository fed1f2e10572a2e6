// What a camera or a shadow map sees. Positions are along the world's axes, with the eye as origin.

struct Sun {
    toward: vec4f,
    light: vec4f,
}

struct View {
    eye: vec3f,
    time: f32,
    right: vec3f,
    half_width: f32,  // Of the picture: at a distance of 1, or if orthographic at any.
    up: vec3f,
    half_height: f32,
    back: vec3f,
    orthographic: f32,
    pixels: vec4f,  // Its corner in the window's picture, and the size at which it is drawn.
    exposure: f32,
    tone_mapping: f32,
    snap: f32,  // The side of a pixel-perfect camera's pixel, or 0.
    layers: u32,
    culling: vec4f,
    sun_count: f32,
    lamp_words: f32,
    cascades: f32,
    first_lamp_word: f32,
    cascade_ends: vec4f,
    cascade_texels: vec4f,
    skipped: vec4u,
    // Two ranges of entity indices, from x to before z: those that many worlds take, and those of the view's own.
    worlds: vec4u,
    own_world: vec4u,
    to_clip: mat4x4f,
    sky_light: vec3f,
    skybox_levels: f32,
    ground_light: vec3f,
    fog_start: f32,
    fog_color: vec3f,
    fog_density: f32,
    background: vec3f,
    shows_panorama: f32,
    panorama_intensity: f32,
    panorama_cos: f32,
    panorama_sin: f32,
    panorama_sharp_levels: f32,
    suns: array<Sun, 4>,
    to_shadow: array<mat4x4f, 4>,
}

@group(0) @binding(0) var<uniform> view: View;

// Or shared by all.
fn is_in_its_world(entity_index: u32) -> bool {
    let is_shared = entity_index < view.worlds.x || entity_index >= view.worlds.z;
    return is_shared || (view.own_world.x <= entity_index && entity_index < view.own_world.z);
}

fn to_linear(color: vec4f) -> vec4f {
    let curved = pow((color.rgb + 0.055) / 1.055, vec3f(2.4));
    return vec4f(select(curved, color.rgb / 12.92, color.rgb <= vec3f(0.04045)), color.a);
}

// The same number, but not provably the same in all pixels. Mesa's software driver (22.3) may compile a shader
// again at each draw if it branches on a uniform, and never frees the copies.
fn per_pixel(setting: f32, pixel: vec2f) -> f32 {
    return setting + min(pixel.x, 0.0);
}

fn tone_mapped(given: vec3f, pixel: vec2f) -> vec3f {
    let light = min(given, vec3f(1e6));
    let curve = per_pixel(view.tone_mapping, pixel);
    if curve == 2.0 {
        return saturate(light);
    }
    if curve == 1.0 {
        let x = light * 0.6;
        return saturate(x * (2.51 * x + 0.03) / (x * (2.43 * x + 0.59) + 0.14));
    }
    let least = min(light.r, min(light.g, light.b));
    let lowered = light - select(0.04, least - 6.25 * least * least, least < 0.08);
    let peak = max(lowered.r, max(lowered.g, lowered.b));
    if peak < 0.76 {
        return lowered;
    }
    let squeezed = 1.0 - 0.24 * 0.24 / (peak - 0.52);
    return saturate(mix(vec3f(squeezed), lowered * (squeezed / peak), 1.0 / (0.15 * (peak - squeezed) + 1.0)));
}
