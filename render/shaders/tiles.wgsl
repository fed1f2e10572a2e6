// A tile layer is one rectangle, and `texel` is the layer as one large picture. Filtering is done on that picture
// and not on the tileset's, so there is no edge between tiles for a seam to show at. grid.py explains the lattice.
#include "view.wgsl"

struct Layer {
    origin: vec3f,
    max_distance: f32,
    across: vec3f,  // One of its pixels, in the world.
    layers: u32,
    down: vec3f,
    number: u32,
    color: vec4f,
    lattice: vec4f,
    reach: vec4f,  // The box around any of its tiles, from a cell's corner.
    parallax: vec4f,  // The share of the camera's way that it goes, and from where.
    points: vec4i,  // The least and the most u and v.
    cells: vec4i,  // The first column and row, and how many.
    direction: vec2i,  // Towards the cells that are drawn later.
    even: i32,
    stack: f32,
    cell_height: f32,
    behind: f32,
    tile_count: u32,
    entity_index: u32,
}

struct Tile {
    shape: vec4f,  // Its size, and its offset.
    frame: vec2u,  // Its corner, and its size, as two halves each.
    opacity: f32,
}

@group(1) @binding(0) var<uniform> layer: Layer;
@group(1) @binding(1) var<storage> cells: array<u32>;
@group(1) @binding(2) var<storage> tiles: array<Tile>;
@group(1) @binding(3) var image: texture_2d<f32>;

struct Between {
    @builtin(position) clip: vec4f,
    @location(0) place: vec2f,
    @location(1) position: vec3f,
}

// The layer's pixel that is nearest to an offset from its origin.
fn in_layer(offset: vec3f) -> vec2f {
    let squares = vec2f(dot(layer.across, layer.across), dot(layer.down, layer.down));
    return vec2f(dot(offset, layer.across), dot(offset, layer.down)) / squares;
}

@vertex
fn vertex_main(@builtin(vertex_index) vertex: u32) -> Between {
    var origin = layer.origin + vec3f(layer.parallax.xy * (view.eye.xy - layer.parallax.zw), 0.0);
    let side = max(view.snap, 1e-9);
    let pixels = vec2f(dot(origin, view.right), dot(origin, view.up)) / side;
    let shift = select(vec2f(0.0), (floor(pixels + 0.5) - pixels) * side, view.snap > 0.0);
    origin += view.right * shift.x + view.up * shift.y - view.eye;

    let u = layer.lattice.xyxy * vec4f(layer.points.xxzz);
    let v = layer.lattice.zwzw * vec4f(layer.points.yyww);
    var low = min(u.xy, u.zw) + min(v.xy, v.zw) + layer.reach.xy - 1.0;
    var high = max(u.xy, u.zw) + max(v.xy, v.zw) + layer.reach.zw + 1.0;
#if REPEAT_X
    low.x = -1e30;
    high.x = 1e30;
#endif
#if REPEAT_Y
    low.y = -1e30;
    high.y = 1e30;
#endif
    // Only what the view could see, since corners that are far outside it are placed less exactly.
    let normal = normalize(cross(layer.across, layer.down));
    let facing = dot(normal, view.back);
    let is_level = view.orthographic > 0.0 && abs(facing) > 1e-3;
    let middle = in_layer(select(vec3f(0.0), view.back * (dot(origin, normal) / facing), is_level) - origin);
    let diagonal = length(vec2f(view.half_width, view.half_height));
    let radius = select(view.culling.y * (1.0 + diagonal), 1.01 * diagonal / abs(facing), is_level);
    let extent = radius / vec2f(length(layer.across), length(layer.down));
    low = max(low, middle - extent);
    high = min(high, middle + extent);

    var out: Between;
    out.place = select(low, high, corner_of(vertex) > vec2f(0.5));
    out.position = origin + layer.across * out.place.x + layer.down * out.place.y;
    out.clip = view.to_clip * vec4f(out.position, 1.0);
    out.clip.z *= 1.0 - 1e-6 * layer.behind;  // Under the solid things in its own plane.
    let is_seen = (layer.layers & view.layers) != 0u && is_in_its_world(layer.entity_index);
    let is_shown = is_seen && all(low < high) && length(origin) <= layer.max_distance;
    out.clip = select(vec4f(0.0, 0.0, -1.0, 1.0), out.clip, is_shown);
    return out;
}

fn tile_at(point: vec2i, level: i32) -> u32 {
#if ISOMETRIC
    var cell = vec2i(point.x + point.y, point.y - point.x) >> vec2u(1u);
#else
    var cell = point;
#endif
#if ROWS
    cell.x >>= 1u;
#endif
#if COLUMNS
    cell.y >>= 1u;
#endif
    cell -= layer.cells.xy;
#if REPEAT_X or REPEAT_Y
    let wrapped = cell - vec2i(floor((vec2f(cell) + 0.5) / vec2f(layer.cells.zw))) * layer.cells.zw;
#endif
#if REPEAT_X
    cell.x = wrapped.x;
#endif
#if REPEAT_Y
    cell.y = wrapped.y;
#endif
    var is_cell = all(cell >= vec2i(0)) && all(cell < layer.cells.zw);
#if not ORTHOGONAL
    is_cell = is_cell && ((point.x + point.y + layer.even) & 1) == 0;
#endif
    let at = (level * layer.cells.w + cell.y) * layer.cells.z + cell.x;
    return select(0u, cells[select(0, at, is_cell)], is_cell);
}

// Times its alpha, at a place from its cell's corner.
fn color_of(word: u32, place: vec2f) -> vec4f {
    let number = word & 0xFFFFFFFu;
    let at = select(0u, number, number <= layer.tile_count);
    let packed = tiles[at].frame;
    let frame = vec4f(packed.xxyy >> vec4u(0u, 16u, 0u, 16u) & vec4u(0xFFFFu));
#if SNUG
    let shape = vec4f(layer.lattice.xw, 0.0, 0.0);
#else
    let shape = tiles[at].shape;
#endif
    let mirror = select(vec2f(1.0), vec2f(-1.0), (vec2u(word) >> vec2u(31u, 30u) & vec2u(1u)) != vec2u(0u));
    let half = 0.5 * shape.xy;
    let from_foot = place - shape.zw - vec2f(0.0, layer.cell_height);
#if HEXAGONAL
    let angle = 1.04719755 * f32((word >> 29u & 1u) + (word >> 27u & 2u));
    let local = (from_foot - vec2f(half.x, -half.y)) * mat2x2f(cos(angle), sin(angle), -sin(angle), cos(angle)) * mirror;
#else
    let is_swapped = (word >> 29u & 1u) != 0u;
    let mirrored = (from_foot - select(half, half.yx, is_swapped) * vec2f(1.0, -1.0)) * mirror;
    let local = select(mirrored, mirrored.yx, is_swapped);
#endif
    let within = clamp((local + half) * (frame.zw / max(shape.xy, vec2f(1e-6))), vec2f(0.0), frame.zw - 0.5);
    let color = textureLoad(image, vec2i(frame.xy) + vec2i(within), 0);
#if SNUG
    let is_within = true;
#else
    let is_within = all(abs(local) <= half);
#endif
    return vec4f(color.rgb, 1.0) * select(0.0, color.a * tiles[at].opacity, is_within);
}

#if SNUG
// Each tile just fills its cell, and has it to itself.
fn texel(place: vec2f, levels: i32) -> vec4f {
    let point = floor(place / layer.lattice.xw);
    return color_of(tile_at(vec2i(point), 0), place - point * layer.lattice.xw);
}
#else
// From the last tile to be drawn there back to the first, until one hides the rest.
fn texel(place: vec2f, levels: i32) -> vec4f {
    let steps = layer.lattice;
    let inverse = vec4f(steps.w, -steps.y, -steps.z, steps.x) / (steps.x * steps.w - steps.y * steps.z);
    let offset = place - 0.5 * (layer.reach.xy + layer.reach.zw);
    let half = 0.5 * (layer.reach.zw - layer.reach.xy);
    let middle = inverse.xy * offset.x + inverse.zw * offset.y;
    let spread = abs(inverse.xy) * half.x + abs(inverse.zw) * half.y + 1e-4 + 5e-7 * abs(middle);
    var low = vec2i(ceil(middle - spread));
    var high = vec2i(floor(middle + spread));
#if not REPEAT_X
    low.x = max(low.x, layer.points.x);
    high.x = min(high.x, layer.points.z);
#endif
#if not REPEAT_Y
    low.y = max(low.y, layer.points.y);
    high.y = min(high.y, layer.points.w);
#endif
    let last = select(low, high, layer.direction > vec2i(0));
    let count = max(high - low + 1, vec2i(0));
    var back = vec3i(0, 0, select(-1, levels - 1, all(count > vec2i(0))));
    var sum = vec4f(0.0);
    while back.z >= 0 && sum.a < 1.0 {
        let point = last - back.xy * layer.direction;
        let word = tile_at(point, back.z);
        if word != 0u {
            sum += (1.0 - sum.a) * color_of(word, place - steps.xy * f32(point.x) - steps.zw * f32(point.y));
        }
        back.x++;
        back = select(back, vec3i(0, back.y + 1, back.z), back.x == count.x);
        back = select(back, vec3i(0, 0, back.z - 1), back.y == count.y);
    }
    return sum;
}
#endif

@fragment
#if ENTITIES
fn fragment_main(in: Between) -> @location(0) vec2u {
#else
fn fragment_main(in: Between) -> @location(0) vec4f {
#endif
    let right = dpdx(in.place);
    let below = dpdy(in.place);
    let levels = i32(per_pixel(layer.stack, in.clip.xy));
    let place = in.place + 1.0 / 512.0;  // A pixel that is on a texel's edge always falls to one side.
    // A pixel that covers several texels is the mean of up to 4 x 4, unless its camera is pixel-perfect.
    let wanted = clamp(ceil(max(length(right), length(below)) - 0.25), 1.0, 4.0);
    let side = select(wanted, 1.0, per_pixel(view.snap, in.clip.xy) > 0.0);
#if SMOOTH
    let is_enlarged = side == 1.0;
#else
    let is_enlarged = false;
#endif
    let taps = select(side, 2.0, is_enlarged);
    var sum = vec4f(0.0);
    for (var turn = 0.5; turn < taps * taps; turn += 1.0) {
        let row = floor(turn / taps);
        let tap = vec2f(floor(turn) - row * taps, row);
        let aside = (tap + 0.5) / taps - 0.5;
        let centre = floor(place - 0.5) + 0.5 + tap;
        let nearness = 1.0 - abs(place - centre);
        let at = select(place + right * aside.x + below * aside.y, centre, is_enlarged);
        sum += texel(at, levels) * select(1.0 / (taps * taps), nearness.x * nearness.y, is_enlarged);
    }
    let color = vec4f(sum.rgb / max(sum.a, 1e-6), sum.a) * layer.color;
#if ENTITIES
    if color.a < 0.01 {
        discard;
    }
    return vec2u(layer.number, bitcast<u32>(-dot(in.position, view.back)));
#else
    return vec4f(mix(view.fog_color, color.rgb, clarity(in.position)), color.a);
#endif
}
