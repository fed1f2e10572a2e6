// Each particle is placed from where it was launched, as pools.py explains.
#include "view.wgsl"

struct Particle {
    position: vec3f,
    launched: u32,
    velocity: vec3f,
    born: u32,
    lifetime: f32,
    scale: f32,
    seed: u32,
    color: u32,
}

struct Ring {
    now: u32,
    first: u32,
    mask: u32,
}

struct Style {
    gravity: vec3f,
    drag: f32,
    spin: vec2f,
    trail: f32,
    softness: f32,
    size_count: f32,
    color_count: f32,
    frame_count: f32,
    random_frame: f32,
    brightness: f32,
    image_width: f32,
    image_height: f32,
    sizes: array<vec4f, 16>,
    colors: array<vec4f, 16>,
    frames: array<vec4f>,  // In pixels.
}

const SEGMENTS = 6u;

@group(1) @binding(0) var<uniform> ring: Ring;
@group(1) @binding(1) var<storage> particles: array<Particle>;
@group(1) @binding(2) var<storage> style: Style;
@group(1) @binding(3) var image: texture_2d<f32>;
@group(1) @binding(4) var image_sampler: sampler;
@group(1) @binding(5) var surfaces: texture_2d<u32>;

struct Between {
    @builtin(position) clip: vec4f,
    @location(0) color: vec4f,
    @location(1) uv: vec3f,  // And the depth.
#if IMAGE
    @location(2) @interpolate(flat) frame: vec4f,
#endif
}

fn seconds_since(then: u32) -> f32 {
    return f32(bitcast<i32>(ring.now - then)) / 65536.0;
}

// Its position, from the eye, and its velocity.
fn flight(particle: Particle, seconds: f32) -> mat2x3f {
    let t = max(seconds, 0.0);
    let x = style.drag * t;
    let exact = (1.0 - exp(-x)) / max(style.drag, 1e-9);
    let coasted = select(t * (1.0 - x * (0.5 - x / 6.0)), exact, x > 0.05);
    let fallen = select(t * t * (0.5 - x * (1.0 - x / 4.0) / 6.0), (t - exact) / max(style.drag, 1e-9), x > 0.05);
    let velocity = particle.velocity * (1.0 - style.drag * coasted) + style.gravity * coasted;
    return mat2x3f(particle.position - view.eye + particle.velocity * coasted + style.gravity * fallen, velocity);
}

// The two keys of a curve around a share of the life, and how far it is from the first to the second.
fn keys(count: f32, share: f32) -> vec3f {
    let place = share * (count - 1.0);
    return vec3f(floor(place), min(floor(place) + 1.0, count - 1.0), fract(place));
}

@vertex
fn vertex_main(@builtin(vertex_index) vertex: u32) -> Between {
    var out: Between;
#if TRAIL
    let particle = particles[(ring.first + vertex / (6u * SEGMENTS)) & ring.mask];
#else
    let particle = particles[(ring.first + vertex / 6u) & ring.mask];
#endif
    let age = seconds_since(particle.born);
    if age < 0.0 || age >= particle.lifetime {
        out.clip = vec4f(0.0, 0.0, -1.0, 1.0);
        return out;
    }
    let share = age / particle.lifetime;
    let sized = keys(style.size_count, share);
    let size = mix(style.sizes[u32(sized.x)].x, style.sizes[u32(sized.y)].x, sized.z) * particle.scale;
    let colored = keys(style.color_count, share);
    out.color = mix(style.colors[u32(colored.x)], style.colors[u32(colored.y)], colored.z);
    out.color *= to_linear(unpack4x8unorm(particle.color)) * vec4f(vec3f(style.brightness), 1.0);
    let chance = unpack4x8unorm(particle.seed);
    var corner = corner_of(vertex);
    var shape = vec2f(size);
#if IMAGE
    let frame = style.frames[u32(min(select(share, chance.z, style.random_frame > 0.0) * style.frame_count, style.frame_count - 1.0))];
    out.frame = frame;
    shape.x *= frame.z / frame.w;
#endif
#if TRAIL
    corner.y = (f32(vertex / 6u % SEGMENTS) + corner.y) / f32(SEGMENTS);
    let flown = seconds_since(particle.launched);
    let path = flight(particle, flown - min(style.trail, flown) * (1.0 - corner.y));
    let across = cross(path[1], toward_eye(path[0]));
    let position = path[0] + across * (inverseSqrt(dot(across, across) + 1e-20) * (corner.x - 0.5) * size);
#else
    let angle = select(chance.x * 6.2831853, 0.0, all(style.spin == vec2f(0.0))) + mix(style.spin.x, style.spin.y, chance.y) * age;
    let local = mat2x2f(cos(angle), sin(angle), -sin(angle), cos(angle)) * ((corner - 0.5) * shape);
    let position = flight(particle, seconds_since(particle.launched))[0] + view.right * local.x + view.up * local.y;
#endif
#if ADD
    out.color.a *= clarity(position);
#else
    out.color = vec4f(mix(view.fog_color, out.color.rgb, clarity(position)), out.color.a);
#endif
    out.clip = view.to_clip * vec4f(position, 1.0);
    out.uv = vec3f(corner.x, 1.0 - corner.y, -dot(position, view.back));
    return out;
}

@fragment
fn fragment_main(in: Between) -> @location(0) vec4f {
    var color = in.color;
#if IMAGE
    let texel = clamp(in.uv.xy * in.frame.zw, vec2f(0.5), in.frame.zw - 0.5) + in.frame.xy;
    color *= textureSample(image, image_sampler, texel / vec2f(style.image_width, style.image_height));
#else
#if TRAIL
    color.a *= (1.0 - in.uv.y) * saturate(2.0 - abs(in.uv.x * 4.0 - 2.0));
#else
    let inside = saturate(1.0 - dot(in.uv.xy * 2.0 - 1.0, in.uv.xy * 2.0 - 1.0));
    color.a *= inside * inside;
#endif
#endif
#if SOFT
    let found = textureLoad(surfaces, vec2i(own_pixel(in.clip.xy)), 0);
    color.a *= select(saturate((bitcast<f32>(found.y) - in.uv.z) / style.softness), 1.0, found.x == 0u);
#endif
    return color;
}
