// Clears one camera's part of the picture.
#include "view.wgsl"

struct Corner {
    @builtin(position) clip: vec4f,
    @location(0) place: vec2f,
}

@vertex
fn vertex_main(@builtin(vertex_index) index: u32) -> Corner {
    let place = vec2f(f32(index & 1u), f32(index >> 1u)) * 4.0 - 1.0;
    return Corner(vec4f(place, 0.0, 1.0), place);
}

#if ENTITIES
@fragment
fn fragment_main() -> @location(0) vec2u {
    return vec2u(0u);
}
#else
@fragment
fn fragment_main(corner: Corner) -> @location(0) vec4f {
    var spread = vec2f(view.half_width, view.half_height);
    spread *= select(1.0, 0.577 / spread.y, view.orthographic > 0.0) * corner.place;
    let direction = view.right * spread.x + view.up * spread.y - view.back;
    if per_pixel(view.shows_panorama, corner.clip.xy) > 0.0 {
        return vec4f(exposed(panorama_light(direction, 0.0), corner.clip.xy), 0.0);
    }
    return vec4f(select(sky(direction, 0.0), view.background, view.skybox_levels == 0.0), 1.0);
}
#endif
