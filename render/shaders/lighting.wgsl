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
    first_map: f32,
    cone_slope: f32,
    unread: array<u32, 6>,
}

// What a material adds to its `Surface`, which users' shaders do not see.
struct Layers {
    clearcoat: f32,
    coat_roughness: f32,
    coat_normal: vec3f,
    transmission: f32,
    head_on: f32,  // The share of light that a non-metal reflects.
}

var<private> layers = Layers(0.0, 0.0, vec3f(0.0), 0.0, 0.04);

const TILES = 32u;

@group(0) @binding(5) var<storage> lamps: array<Lamp>;
// A bit for each lamp: words for each column of tiles, and then for each row.
@group(0) @binding(6) var<storage> lamp_bits: array<u32>;
@group(0) @binding(7) var shadow_maps: texture_depth_2d_array;
@group(0) @binding(8) var shadow_sampler: sampler_comparison;
@group(0) @binding(11) var lamp_maps: texture_depth_2d_array;
@group(0) @binding(14) var occlusion_image: texture_2d<f32>;
@group(0) @binding(15) var behind: texture_2d<f32>;

// GGX, without Fresnel's term.
fn highlight(normal: vec3f, roughness: f32, to_eye: vec3f, to_light: vec3f, halfway: vec3f) -> f32 {
    let facing = saturate(dot(normal, to_light));
    let seen = max(dot(normal, to_eye), 1e-4);
    let along = saturate(dot(normal, halfway));
    let alpha = max(roughness * roughness, 0.004);
    let spread = alpha / (along * along * (alpha * alpha - 1.0) + 1.0);
    return spread * spread * 0.5 / mix(2.0 * facing * seen, facing + seen, alpha) * facing;
}

fn coat_share(to_eye: vec3f) -> f32 {
    return layers.clearcoat * mix(0.04, 1.0, pow(1.0 - saturate(dot(layers.coat_normal, to_eye)), 5.0));
}

fn diffuse_color(surface: Surface) -> vec3f {
    return surface.color.rgb * (1.0 - surface.metallic) * (1.0 - layers.transmission);
}

fn reflected(surface: Surface, to_eye: vec3f, to_light: vec3f) -> vec3f {
    let halfway = normalize(to_eye + to_light + 1e-6);
    let head_on = mix(vec3f(layers.head_on), surface.color.rgb, surface.metallic);
    let grazing = 1.0 - saturate(dot(to_eye, halfway));
    let fresnel = mix(head_on, vec3f(1.0), grazing * grazing * grazing * grazing * grazing);
    var light = diffuse_color(surface) * saturate(dot(surface.normal, to_light));
    light += fresnel * highlight(surface.normal, surface.roughness, to_eye, to_light, halfway);
#if CLEARCOAT
    let coat = highlight(layers.coat_normal, layers.coat_roughness, to_eye, to_light, halfway);
    light = mix(light, vec3f(coat), coat_share(to_eye));
#endif
    return light;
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

// What a surface of some roughness mirrors.
fn around(direction: vec3f, roughness: f32) -> vec3f {
#if ENVIRONMENT
    return panorama_light(direction, view.panorama_sharp_levels + sqrt(roughness) * 5.0);
#else
#if SKYBOX
    return sky(direction, sqrt(roughness) * (view.skybox_levels - 1.0));
#else
    return hemisphere(direction);
#endif
#endif
}

// The share of that which it does mirror.
fn mirrored_share(surface: Surface, to_eye: vec3f) -> vec3f {
    let seen = saturate(dot(surface.normal, to_eye));
    let head_on = mix(vec3f(layers.head_on), surface.color.rgb, surface.metallic);
    return mix(head_on, max(vec3f(1.0 - surface.roughness), head_on), pow(1.0 - seen, 5.0));
}

fn ambient(surface: Surface, to_eye: vec3f) -> vec3f {
    let share = mirrored_share(surface, to_eye);
#if ENVIRONMENT
    var light = diffuse_color(surface) * around(surface.normal, 1.0) * (1.0 - share);
#else
    var light = diffuse_color(surface) * hemisphere(surface.normal);
#endif
    light += share * around(reflect(-to_eye, surface.normal), surface.roughness);
#if CLEARCOAT
    light = mix(light, around(reflect(-to_eye, layers.coat_normal), layers.coat_roughness), coat_share(to_eye));
#endif
    return light * surface.occlusion;
}

// A lamp's maps look along its direction, or along each axis, as lamp_shadows.py has them.
fn lamplit(lamp: Lamp, from_lamp: vec3f, normal: vec3f) -> f32 {
    let slope = select(1.0, lamp.cone_slope, lamp.cone_slope > 0.0) * 1.03;
    let size = f32(textureDimensions(lamp_maps).x);
    let texel = length(from_lamp) * slope * 2.0 / size;
    let lifted = from_lamp + (normal * 1.5 - normalize(from_lamp)) * texel;
    var forward = lamp.direction;
    var map = i32(lamp.first_map);
    if lamp.cone_slope == 0.0 {
        let far = abs(lifted);
        let axis = select(select(2, 1, far.y >= far.z), 0, far.x >= max(far.y, far.z));
        let along = vec3f(vec3i(axis) == vec3i(0, 1, 2));
        let is_negative = dot(lifted, along) < 0.0;
        forward = select(along, -along, is_negative);
        map += 2 * axis + i32(is_negative);
    }
    let right = normalize(cross(forward, select(vec3f(1.0, 0.0, 0.0), vec3f(0.0, 1.0, 0.0), abs(forward.y) < 0.99)));
    let distance = max(dot(lifted, forward), 1e-6);
    let uv = vec2f(dot(lifted, right), -dot(lifted, cross(right, forward))) / (2.0 * slope * distance) + 0.5;
    let near = min(1e-3 / lamp.inverse_range, 0.02);
    let depth = near * (1.0 / distance - lamp.inverse_range) / (1.0 - near * lamp.inverse_range);
    var lit = 0.0;
    for (var tap = 0u; tap < 4u; tap++) {
        let offset = (vec2f(f32(tap & 1u), f32(tap >> 1u)) - 0.5) / size;
        lit += textureSampleCompareLevel(lamp_maps, shadow_sampler, uv + offset, map, depth);
    }
    return lit / 4.0;
}

fn lamplight(surface: Surface, position: vec3f, bare_normal: vec3f, to_eye: vec3f, pixel: vec2f) -> vec3f {
    let tile = min(vec2u(own_pixel(pixel) / view.pixels.zw * f32(TILES)), vec2u(TILES - 1u));
    let words = u32(per_pixel(view.lamp_words, pixel));
    let starts = u32(view.first_lamp_word) + (tile + vec2u(0u, TILES)) * words;
    var total = vec3f(0.0);
    for (var word = 0u; word < words; word++) {
        var bits = lamp_bits[starts.x + word] & lamp_bits[starts.y + word];
        for (; bits != 0u; bits &= bits - 1u) {
            let lamp = lamps[word * 32u + firstTrailingBit(bits)];
            let apart = lamp.position - view.eye - position;
            let squared = max(dot(apart, apart), 1e-4);
            let to_light = apart * inverseSqrt(squared);
            let spent = squared * lamp.inverse_range * lamp.inverse_range;
            let cone = saturate(dot(-to_light, lamp.direction) * lamp.cone_scale + lamp.cone_offset);
            var strength = saturate(1.0 - spent * spent) * cone * cone / squared;
#if LAMP_SHADOWS
            if lamp.first_map >= 0.0 && strength > 0.0 {
                strength *= lamplit(lamp, -apart, bare_normal);
            }
#endif
            total += reflected(surface, to_eye, to_light) * lamp.light * strength;
        }
    }
    return total;
}

// `bare_normal` is the geometry's own, which shadows go by.
fn lit(surface: Surface, position: vec3f, bare_normal: vec3f, pixel: vec2f) -> vec3f {
    let to_eye = toward_eye(position);
    var light = ambient(surface, to_eye);
#if OCCLUSION and not BLEND and not ADD and not TRANSMISSION
    light *= textureLoad(occlusion_image, vec2i(own_pixel(pixel)), 0).r;
#endif
    var first = reflected(surface, to_eye, view.suns[0].toward.xyz) * view.suns[0].light.rgb;
#if SHADOWED
    if dot(surface.normal, view.suns[0].toward.xyz) > 0.0 {
        first *= sunlit(position, bare_normal);
    }
#endif
    light += first + surface.emissive;
#if MORE_LIGHTS
    for (var sun = 1; sun < i32(per_pixel(view.sun_count, pixel)); sun++) {
        light += reflected(surface, to_eye, view.suns[sun].toward.xyz) * view.suns[sun].light.rgb;
    }
    light += lamplight(surface, position, bare_normal, to_eye, pixel);
#endif
    return light;
}
