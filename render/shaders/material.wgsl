// From a material's numbers and maps to a surface.

struct MaterialData {
    color: vec4f,
    emissive: vec3f,
    cutoff: f32,
    metallic: f32,
    roughness: f32,
    normal_strength: f32,
    occlusion_strength: f32,
    to_u: vec4f,
    to_v: vec4f,
    clearcoat: f32,
    clearcoat_roughness: f32,
    transmission: f32,
    ior: f32,
    attenuation_color: vec3f,
    attenuation_distance: f32,
    thickness: vec4f,
    parameters: array<vec4f, 4>,
    map_transforms: array<vec4f, 18>,  // Two rows for each map.
}

@group(1) @binding(0) var<uniform> material: MaterialData;
@group(1) @binding(1) var cube_map: texture_cube<f32>;
@group(1) @binding(2) var cube_sampler: sampler;
@group(1) @binding(3) var color_map: texture_2d<f32>;
@group(1) @binding(4) var color_sampler: sampler;
@group(1) @binding(5) var metallic_roughness_map: texture_2d<f32>;
@group(1) @binding(6) var metallic_roughness_sampler: sampler;
@group(1) @binding(7) var normal_map: texture_2d<f32>;
@group(1) @binding(8) var normal_sampler: sampler;
@group(1) @binding(9) var emissive_map: texture_2d<f32>;
@group(1) @binding(10) var emissive_sampler: sampler;
@group(1) @binding(11) var occlusion_map: texture_2d<f32>;
@group(1) @binding(12) var occlusion_sampler: sampler;
@group(1) @binding(13) var clearcoat_map: texture_2d<f32>;
@group(1) @binding(14) var clearcoat_sampler: sampler;
@group(1) @binding(15) var clearcoat_roughness_map: texture_2d<f32>;
@group(1) @binding(16) var clearcoat_roughness_sampler: sampler;
@group(1) @binding(17) var clearcoat_normal_map: texture_2d<f32>;
@group(1) @binding(18) var clearcoat_normal_sampler: sampler;
@group(1) @binding(19) var transmission_map: texture_2d<f32>;
@group(1) @binding(20) var transmission_sampler: sampler;

fn parameter(index: u32) -> f32 {
    return material.parameters[index >> 2u][index & 3u];
}

// `uvs` holds both sets. A bit of `to_u.w` for each map says that it takes the second.
fn uv_for(map: u32, uvs: vec4f) -> vec2f {
    let uv = select(uvs.xy, uvs.zw, (u32(material.to_u.w) >> map & 1u) != 0u);
#if MAP_TRANSFORMS
    return vec4f(uv, 1.0, 0.0) * mat2x4f(material.map_transforms[2u * map], material.map_transforms[2u * map + 1u]);
#else
    return uv;
#endif
}

// The tangents come from how the uvs change across the screen, so a mesh needs none.
// `side` is -1 on a back face, where `normal` is already reversed and the tangents have to be.
fn bumped(normal: vec3f, side: f32, position: vec3f, uv: vec2f, texel: vec3f) -> vec3f {
    let across = dpdx(uv);
    let down = dpdy(uv);
    let way = sign(across.x * down.y - down.x * across.y);
    var along_u = (dpdx(position) * down.y - dpdy(position) * across.y) * way;
    var up_v = (dpdx(position) * down.x - dpdy(position) * across.x) * way;
    along_u -= normal * dot(normal, along_u);
    up_v -= normal * dot(normal, up_v);
    let bump = texel * 2.0 - 1.0;
    let tangent = along_u * inverseSqrt(dot(along_u, along_u) + 1e-36);
    let bitangent = up_v * inverseSqrt(dot(up_v, up_v) + 1e-36);
    let tilt = (tangent * bump.x + bitangent * bump.y) * side;
    return normalize(tilt + normal * max(bump.z, 1e-3));
}

fn surface_at(position: vec3f, normal: vec3f, side: f32, uvs: vec4f, color: vec4f, outward: vec3f, pixel: vec2f) -> Surface {
    var surface = Surface(
        position + view.eye, normal, uvs.xy, material.color * color,
        material.metallic, material.roughness, material.emissive, 1.0,
    );
#if COLOR_MAP
    var texel = textureSample(color_map, color_sampler, uv_for(0u, uvs));
#if ALPHA_TEST and not TEST_EACH_SAMPLE
    texel.a = pixel_alpha(footprint_of(uv_for(0u, uvs), pixel));
#endif
    surface.color *= texel;
#endif
#if METALLIC_ROUGHNESS_MAP
    let both = textureSample(metallic_roughness_map, metallic_roughness_sampler, uv_for(1u, uvs));
    surface.roughness *= both.g;
    surface.metallic *= both.b;
#endif
#if NORMAL_MAP
    let bump = textureSample(normal_map, normal_sampler, uv_for(2u, uvs)).xyz;
    surface.normal = bumped(normal, side * material.normal_strength, position, uv_for(2u, uvs), bump);
#endif
#if EMISSIVE_MAP
    surface.emissive *= textureSample(emissive_map, emissive_sampler, uv_for(3u, uvs)).rgb;
#endif
#if OCCLUSION_MAP
    let open = textureSample(occlusion_map, occlusion_sampler, uv_for(4u, uvs)).r;
    surface.occlusion = mix(1.0, open, material.occlusion_strength);
#endif
#if CUBE_MAP
    var face = textureSample(cube_map, cube_sampler, outward);
#if ALPHA_TEST
    face.a = textureSampleLevel(cube_map, cube_sampler, outward, 0.0).a;
#endif
    surface.color *= face;
#endif
    let contrast = (material.ior - 1.0) / (material.ior + 1.0);
    layers.head_on = contrast * contrast;
#if CLEARCOAT
    layers.clearcoat = material.clearcoat;
    layers.coat_roughness = material.clearcoat_roughness;
    layers.coat_normal = normal;
#endif
#if CLEARCOAT and CLEARCOAT_MAP
    layers.clearcoat *= textureSample(clearcoat_map, clearcoat_sampler, uv_for(5u, uvs)).r;
#endif
#if CLEARCOAT and CLEARCOAT_ROUGHNESS_MAP
    layers.coat_roughness *= textureSample(clearcoat_roughness_map, clearcoat_roughness_sampler, uv_for(6u, uvs)).g;
#endif
#if CLEARCOAT and CLEARCOAT_NORMAL_MAP
    let coat_bump = textureSample(clearcoat_normal_map, clearcoat_normal_sampler, uv_for(7u, uvs)).xyz;
    layers.coat_normal = bumped(normal, side, position, uv_for(7u, uvs), coat_bump);
#endif
#if TRANSMISSION
    layers.transmission = material.transmission;
#endif
#if TRANSMISSION and TRANSMISSION_MAP
    layers.transmission *= textureSample(transmission_map, transmission_sampler, uv_for(8u, uvs)).r;
#endif
#if SHADE
    surface = shade(surface);
#endif
    return surface;
}

#if TRANSMISSION
// The light that comes through a surface, bent and dimmed along `thickness` metres, and the share of it that is
// a colour already.
fn transmitted(surface: Surface, position: vec3f, thickness: f32) -> vec4f {
    let to_eye = toward_eye(position);
    let bent = refract(-to_eye, surface.normal, 1.0 / material.ior);
    let blur = surface.roughness * saturate(material.ior * 2.0 - 2.0);
#if BEHIND
    let exit = view.to_clip * vec4f(position + bent * thickness, 1.0);
    let level = blur * log2(max(view.pixels.z, view.pixels.w));
    let uv = clamp(exit.xy / exit.w * vec2f(0.5, -0.5) + 0.5, 0.5 * exp2(level) / view.pixels.zw, 1.0 - 0.5 * exp2(level) / view.pixels.zw);
    let beyond = textureSampleLevel(behind, panorama_sampler, uv, level);
#else
    let beyond = vec4f(around(bent, blur) * view.exposure, 0.0);
#endif
    let left = pow(max(material.attenuation_color, vec3f(1e-6)), vec3f(thickness / material.attenuation_distance));
    let share = (1.0 - surface.metallic) * layers.transmission * (1.0 - mirrored_share(surface, to_eye));
    return vec4f(beyond.rgb * left * surface.color.rgb * share, beyond.a * share.g);
}
#endif
