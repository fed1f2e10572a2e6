// One draw of the scene, for the picture, for a shadow map (DEPTH) or for picking (ENTITIES).
#include "view.wgsl"
#include "lighting.wgsl"
#include "material.wgsl"
#include "vertices.wgsl"
#if ALPHA_TEST and COLOR_MAP
#include "alpha_test.wgsl"
#endif

struct Written {
#if PICTURE
    @location(0) color: vec4f,
#endif
#if ENTITIES
    @location(0) found: vec2u,  // One more than the instance, and the bits of its depth.
#endif
#if IMPOSTOR
    @builtin(frag_depth) depth: f32,
#endif
#if DEPTH and not IMPOSTOR or TEST_EACH_SAMPLE or MASKED_EDGES
    @builtin(sample_mask) samples: u32,
#endif
}

@fragment
fn fragment_main(in: Between, @builtin(front_facing) is_front: bool) -> Written {
    var out: Written;
    var position = in.position;
    var normal = view.back;
    var uvs = vec4f(0.0);
    var outward = vec3f(0.0);
    var coverage = 1.0;
    var side = 1.0;
#if MESH
    side = select(-1.0, 1.0, is_front);
#endif
#if POSE_CAN_MIRROR
    side *= in.handedness;
#endif
#if TEXTURED
    uvs = in.uvs;
#endif
#if CUBE_MAP
    outward = in.outward;
#endif
#if SPRITE and TEXTURED
    uvs = clamp(uvs, in.shape.xyxy, in.shape.zwzw);
#endif
#if NORMALS
    normal = normalize(in.normal) * side;
#endif
#if FLAT
    normal = normalize(cross(normalize(dpdy(position)), normalize(dpdx(position))));
#endif
#if IMPOSTOR
    let to_eye = toward_eye(position);
    var aside = (position - in.shape.xyz) / in.shape.w;
    aside -= to_eye * dot(aside, to_eye);
    let off_centre = length(aside);
#if SOFT_EDGES
    coverage = saturate((1.0 - off_centre) / fwidth(off_centre) + 0.5);
#else
    coverage = f32(off_centre <= 1.0);
#endif
    normal = normalize(aside + to_eye * sqrt(max(1.0 - off_centre * off_centre, 0.0)));
    position = in.shape.xyz + normal * in.shape.w;
    let clip = view.to_clip * vec4f(position, 1.0);
    out.depth = clip.z / clip.w;
#if TEXTURED
    outward = turned(in.rotation * vec4f(-1.0, -1.0, -1.0, 1.0), normal);
    let around = fract(atan2(-outward.x, -outward.z) / 6.2831853);
    uvs = moved_uv(vec2f(around, acos(clamp(outward.y, -1.0, 1.0)) / 3.1415927)).xyxy;
#endif
#endif
    let surface = surface_at(position, normal, side, uvs, in.color, outward, in.clip.xy);
#if TEST_EACH_SAMPLE
    var factor = material.color.a * in.color.a;
#if CUBE_MAP
    factor *= textureSampleLevel(cube_map, cube_sampler, outward, 0.0).a;
#endif
    out.samples = passing_samples(footprint_of(uv_for(0u, uvs), in.clip.xy), factor);
    if out.samples == 0u {
        discard;
    }
#endif
#if POSE_CAN_MIRROR and not DOUBLE_SIDED and not DEPTH
    if side < 0.0 {
        discard;
    }
#endif
#if IMPOSTOR
    if coverage == 0.0 {
        discard;
    }
#endif
#if ALPHA_TEST and not TEST_EACH_SAMPLE
    if surface.color.a < material.cutoff {
        discard;
    }
#endif
#if DEPTH and not IMPOSTOR
    out.samples = 0xFFFFFFFFu;
#endif
#if ENTITIES
#if BLEND or ADD
    if surface.color.a < 0.01 {
        discard;
    }
#endif
    out.found = vec2u(in.instance + 1u, bitcast<u32>(-dot(position, view.back)));
#endif
#if PICTURE
#if UNLIT
    var color = vec4f(surface.color.rgb + surface.emissive, 1.0);
#else
    var light = lit(surface, position, normal, in.clip.xy);
    var color = vec4f(0.0);
#if TRANSMISSION
    color = transmitted(surface, position, in.thickness);
    light += color.rgb / max(view.exposure, 1e-12);
#endif
    color = vec4f(exposed(light, in.clip.xy), color.a);
#endif
#if ADD
    out.color = color * clarity(position);
#else
    out.color = mix(vec4f(view.fog_color, 1.0), color, clarity(position));
#endif
#if BLEND or ADD
    out.color.a = coverage * surface.color.a;
#endif
#if not BLEND and not ADD and not HDR
    out.color.a = coverage;
#endif
#if MASKED_EDGES
    out.samples = (1u << u32(coverage * 4.0 + 0.5)) - 1u;
#endif
#endif
    return out;
}
