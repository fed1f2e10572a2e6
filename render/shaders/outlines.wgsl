// The distance to the nearest outlined pixel: first along its row, and then down its column.
#include "filter.wgsl"

#if ACROSS
// That pixel's place in `rows`, in two parts that a float16 holds, and how far it is.
fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let reach = i32(ceil(per_pixel(parameter(0u), pixel)));
    for (var turn = 0; turn <= 2 * reach; turn++) {
        let aside = (turn + 1) / 2 * (turn % 2 * 2 - 1);
        let instance = textureLoad(surfaces, within(pixel + vec2f(f32(aside), 0.0), textureDimensions(surfaces)), 0).x;
        if rows[instance] != 0u {
            return vec4f(f32(instance & 2047u), f32(instance >> 11u), f32(abs(aside)), 1.0);
        }
    }
    return vec4f(0.0, 0.0, 99.0, 1.0);
}
#else
fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let reach = i32(ceil(per_pixel(parameter(0u), pixel)));
    var nearest = vec3f(0.0, 0.0, 99.0);
    for (var down = -reach; down <= reach; down++) {
        let found = textureLoad(second_image, within(pixel + vec2f(0.0, f32(down)), textureDimensions(second_image)), 0);
        let distance = length(vec2f(found.z, f32(down)));
        nearest = select(nearest, vec3f(found.xy, distance), distance < nearest.z);
    }
    let line = to_linear(unpack4x8unorm(rows[u32(nearest.x) + (u32(nearest.y) << 11u)]));
    let coverage = saturate(parameter(0u) + 1.0 - nearest.z) * f32(nearest.z > 0.0);
    return vec4f(mix(loaded(pixel).rgb, line.rgb, coverage * line.a), 1.0);
}
#endif
