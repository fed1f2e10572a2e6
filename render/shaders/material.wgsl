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
    parameters: array<vec4f, 4>,
    map_transforms: array<vec4f, 10>,  // Two rows for each map.
}

@group(1) @binding(0) var<uniform> material: MaterialData;
@group(1) @binding(1) var color_map: texture_2d<f32>;
@group(1) @binding(2) var color_sampler: sampler;
@group(1) @binding(3) var metallic_roughness_map: texture_2d<f32>;
@group(1) @binding(4) var metallic_roughness_sampler: sampler;
@group(1) @binding(5) var normal_map: texture_2d<f32>;
@group(1) @binding(6) var normal_sampler: sampler;
@group(1) @binding(7) var emissive_map: texture_2d<f32>;
@group(1) @binding(8) var emissive_sampler: sampler;
@group(1) @binding(9) var occlusion_map: texture_2d<f32>;
@group(1) @binding(10) var occlusion_sampler: sampler;
@group(1) @binding(11) var cube_map: texture_cube<f32>;
@group(1) @binding(12) var cube_sampler: sampler;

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
fn bumped(normal: vec3f, side: f32, position: vec3f, uv: vec2f) -> vec3f {
    let across = dpdx(uv);
    let down = dpdy(uv);
    let way = sign(across.x * down.y - down.x * across.y);
    var along_u = (dpdx(position) * down.y - dpdy(position) * across.y) * way;
    var up_v = (dpdx(position) * down.x - dpdy(position) * across.x) * way;
    along_u -= normal * dot(normal, along_u);
    up_v -= normal * dot(normal, up_v);
    let bump = textureSample(normal_map, normal_sampler, uv).xyz * 2.0 - 1.0;
    let tangent = along_u * inverseSqrt(dot(along_u, along_u) + 1e-36);
    let bitangent = up_v * inverseSqrt(dot(up_v, up_v) + 1e-36);
    let tilt = (tangent * bump.x + bitangent * bump.y) * material.normal_strength * side;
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
    surface.normal = bumped(normal, side, position, uv_for(2u, uvs));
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
#if SHADE
    surface = shade(surface);
#endif
    return surface;
}
