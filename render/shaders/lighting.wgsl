// The metallic-roughness model of glTF, with pi folded into the lights.

struct Surface {
    position: vec3f,  // In the world.
    normal: vec3f,
    uv: vec2f,
    color: vec4f,  // Linear.
    metallic: f32,
    roughness: f32,
    emissive: vec3f,
    occlusion: f32,
}

struct Lamp {
    position: vec3f,
    inverse_range: f32,
    light: vec3f,
    cone_scale: f32,
    direction: vec3f,
    cone_offset: f32,
}

const TILES = 32u;

@group(0) @binding(5) var<storage> lamps: array<Lamp>;
// A bit for each lamp: words for each column of tiles, and then for each row.
@group(0) @binding(6) var<storage> lamp_bits: array<u32>;
@group(0) @binding(7) var shadow_maps: texture_depth_2d_array;
@group(0) @binding(8) var shadow_sampler: sampler_comparison;

fn reflected(surface: Surface, to_eye: vec3f, to_light: vec3f) -> vec3f {
    let facing = saturate(dot(surface.normal, to_light));
    let halfway = normalize(to_eye + to_light + 1e-6);
    let seen = max(dot(surface.normal, to_eye), 1e-4);
    let along = saturate(dot(surface.normal, halfway));
    let alpha = max(surface.roughness * surface.roughness, 0.004);
    let spread = alpha / (along * along * (alpha * alpha - 1.0) + 1.0);
    let unmasked = 0.5 / mix(2.0 * facing * seen, facing + seen, alpha);
    let head_on = mix(vec3f(0.04), surface.color.rgb, surface.metallic);
    let grazing = 1.0 - saturate(dot(to_eye, halfway));
    let fresnel = mix(head_on, vec3f(1.0), grazing * grazing * grazing * grazing * grazing);
    let diffuse = surface.color.rgb * (1.0 - surface.metallic);
    return (diffuse + fresnel * (spread * spread * unmasked)) * facing;
}

fn sunlit(position: vec3f, normal: vec3f) -> f32 {
    let depth = -dot(position, view.back);
    let cascade = i32(dot(step(view.cascade_ends, vec4f(depth)), vec4f(1.0)));
    if cascade >= i32(view.cascades) {
        return 1.0;
    }
    let lifted = position + (normal * 1.5 + view.suns[0].toward.xyz) * view.cascade_texels[cascade];
    let place = (view.to_shadow[cascade] * vec4f(lifted, 1.0)).xyz;
    let uv = place.xy * vec2f(0.5, -0.5) + 0.5;
    let reach = 0.5 / f32(textureDimensions(shadow_maps).x);
    var lit = 0.0;
    for (var tap = 0u; tap < 4u; tap++) {
        let offset = (vec2f(f32(tap & 1u), f32(tap >> 1u)) * 2.0 - 1.0) * reach;
        lit += textureSampleCompareLevel(shadow_maps, shadow_sampler, uv + offset, cascade, place.z);
    }
    let last = view.cascade_ends[i32(view.cascades) - 1];
    return mix(lit / 4.0, 1.0, saturate(depth / last * 20.0 - 19.0));
}

fn hemisphere(direction: vec3f) -> vec3f {
    return mix(view.ground_light, view.sky_light, direction.y * 0.5 + 0.5);
}

fn ambient(surface: Surface, to_eye: vec3f) -> vec3f {
    let mirrored = reflect(-to_eye, surface.normal);
    var around = hemisphere(mirrored);
#if SKYBOX
    around = sky(mirrored, sqrt(surface.roughness) * (view.skybox_levels - 1.0));
#endif
    let grazing = pow(1.0 - saturate(dot(surface.normal, to_eye)), 5.0);
    let head_on = mix(vec3f(0.04), surface.color.rgb, surface.metallic);
    let fresnel = mix(head_on, max(vec3f(1.0 - surface.roughness), head_on), grazing);
    let diffuse = surface.color.rgb * (1.0 - surface.metallic) * hemisphere(surface.normal);
    return (diffuse + fresnel * around) * surface.occlusion;
}

// The same number, but not provably the same in all pixels. Mesa's software driver (22.3) may compile a shader
// again at each draw if it branches on a uniform, and never frees the copies.
fn per_pixel(setting: f32, pixel: vec2f) -> f32 {
    return setting + min(pixel.x, 0.0);
}

fn lamplight(surface: Surface, position: vec3f, to_eye: vec3f, pixel: vec2f) -> vec3f {
    let tile = min(vec2u((pixel - view.pixels.xy) / view.pixels.zw * f32(TILES)), vec2u(TILES - 1u));
    let words = u32(per_pixel(view.lamp_words, pixel));
    var total = vec3f(0.0);
    for (var word = 0u; word < words; word++) {
        var bits = lamp_bits[tile.x * words + word] & lamp_bits[(TILES + tile.y) * words + word];
        for (; bits != 0u; bits &= bits - 1u) {
            let lamp = lamps[word * 32u + firstTrailingBit(bits)];
            let apart = lamp.position - position;
            let squared = max(dot(apart, apart), 1e-4);
            let to_light = apart * inverseSqrt(squared);
            let spent = squared * lamp.inverse_range * lamp.inverse_range;
            let cone = saturate(dot(-to_light, lamp.direction) * lamp.cone_scale + lamp.cone_offset);
            let strength = saturate(1.0 - spent * spent) * cone * cone / squared;
            total += reflected(surface, to_eye, to_light) * lamp.light * strength;
        }
    }
    return total;
}

fn tone_mapped(light: vec3f, curve: f32) -> vec3f {
    if curve == 2.0 {
        return light;
    }
    if curve == 1.0 {
        let x = light * 0.6;
        return x * (2.51 * x + 0.03) / (x * (2.43 * x + 0.59) + 0.14);
    }
    let least = min(light.r, min(light.g, light.b));
    let lowered = light - select(0.04, least - 6.25 * least * least, least < 0.08);
    let peak = max(lowered.r, max(lowered.g, lowered.b));
    if peak < 0.76 {
        return lowered;
    }
    let squeezed = 1.0 - 0.24 * 0.24 / (peak - 0.52);
    return mix(vec3f(squeezed), lowered * (squeezed / peak), 1.0 / (0.15 * (peak - squeezed) + 1.0));
}

// `bare_normal` is the geometry's own, which shadows go by.
fn lit(surface: Surface, position: vec3f, bare_normal: vec3f, pixel: vec2f) -> vec3f {
    let to_eye = toward_eye(position);
    var light = surface.emissive + ambient(surface, to_eye);
    var first = reflected(surface, to_eye, view.suns[0].toward.xyz) * view.suns[0].light.rgb;
#if SHADOWED
    if dot(surface.normal, view.suns[0].toward.xyz) > 0.0 {
        first *= sunlit(position, bare_normal);
    }
#endif
    light += first;
#if MORE_LIGHTS
    for (var sun = 1; sun < i32(per_pixel(view.sun_count, pixel)); sun++) {
        light += reflected(surface, to_eye, view.suns[sun].toward.xyz) * view.suns[sun].light.rgb;
    }
    light += lamplight(surface, position, to_eye, pixel);
#endif
    return saturate(tone_mapped(min(light * view.exposure, vec3f(1e6)), per_pixel(view.tone_mapping, pixel)));
}

// How much of something shows through the fog.
fn clarity(position: vec3f) -> f32 {
    let distance = select(length(position), -dot(position, view.back), view.orthographic > 0.0);
    return exp(-view.fog_density * max(distance - view.fog_start, 0.0));
}
