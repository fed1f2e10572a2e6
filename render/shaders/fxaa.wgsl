// It walks along an edge to its ends, and blends across it by where between them the pixel lies.
#include "filter.wgsl"

fn luma(uv: vec2f) -> f32 {
    return sqrt(dot(sampled(uv).rgb, vec3f(0.299, 0.587, 0.114)));
}

// How many pixels the edge goes on for, and how the luma there differs from the edge's.
fn walk(start: vec2f, way: vec2f, level: f32, tolerance: f32) -> vec2f {
    var found = vec2f(0.0);
    for (var turn = 0; turn < 10; turn++) {
        found.x += select(1.0, 2.0, turn > 4);
        found.y = luma(start + way * found.x) - level;
        if abs(found.y) > tolerance {
            break;
        }
    }
    return found;
}

fn filtered(uv: vec2f, pixel: vec2f) -> vec4f {
    let x = vec2f(1.0 / given.size.x, 0.0);
    let y = vec2f(0.0, 1.0 / given.size.y);
    let middle = luma(uv);
    let sides = vec4f(luma(uv - x), luma(uv + x), luma(uv - y), luma(uv + y));
    let brightest = max(max(max(sides.x, sides.y), max(sides.z, sides.w)), middle);
    let contrast = brightest - min(min(min(sides.x, sides.y), min(sides.z, sides.w)), middle);
    if contrast < max(0.04, brightest * parameter(0u)) {
        return loaded(pixel);
    }
    let corners = vec4f(luma(uv - x - y), luma(uv + x - y), luma(uv - x + y), luma(uv + x + y));
    let downward = abs(vec3f(corners.x + corners.z, sides.z + sides.w, corners.y + corners.w) - 2.0 * vec3f(sides.x, middle, sides.y));
    let across = abs(vec3f(corners.x + corners.y, sides.x + sides.y, corners.z + corners.w) - 2.0 * vec3f(sides.z, middle, sides.w));
    let is_level = dot(downward - across, vec3f(1.0, 2.0, 1.0)) >= 0.0;
    let pair = select(sides.xy, sides.zw, is_level);
    let is_first = abs(pair.x - middle) >= abs(pair.y - middle);
    let other = select(pair.y, pair.x, is_first);
    let over = select(x, y, is_level) * select(1.0, -1.0, is_first);
    let along = select(y, x, is_level);
    let level = (middle + other) / 2.0;
    let before = walk(uv + over / 2.0, -along, level, abs(other - middle) / 4.0);
    let after = walk(uv + over / 2.0, along, level, abs(other - middle) / 4.0);
    let nearer = select(after, before, before.x < after.x);
    let by_edge = select(0.0, 0.5 - (nearer.x - 0.5) / (before.x + after.x - 1.0), (nearer.y < 0.0) != (middle < level));
    let lone = smoothstep(0.0, 1.0, abs(dot(sides * 2.0 + corners, vec4f(1.0 / 12.0)) - middle) / contrast);
    return sampled(uv + over * max(by_edge, lone * lone * 0.5));
}
