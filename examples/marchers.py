"""Animation: figures made in code walk by root motion, carry torches, watch a firefly and wave."""

import numpy as np

import serried as sr
from examples._launch import launch

Node, Part, Track = sr.Model.Node, sr.Model.Part, sr.Clip.Track
PHASES = np.linspace(0, 1, 25)
X, Y, Z = np.eye(3)


def turning(bone: str, seconds: float, axis: np.ndarray, angles: np.ndarray) -> object:
    return Track(bone, "rotation", PHASES * seconds, sr.axis_angle(axis, angles))


def gait(seconds: float, swing: float) -> sr.Clip:
    """Two paces toward -z, on a gentle curve. The hips travel, as they do in motion capture."""
    heading, stride = PHASES * 1.4 * swing, 3.4 * np.sin(swing)
    radius = stride / heading[-1]
    height = 0.9 - 0.25 * swing**2 * np.cos(PHASES * 2 * np.pi) ** 2
    path = np.column_stack([radius * (np.cos(heading) - 1), height, -radius * np.sin(heading)])
    tracks = [Track("hips", "position", PHASES * seconds, path), turning("hips", seconds, Y, heading)]
    for side, angle in ("L", PHASES * 2 * np.pi), ("R", PHASES * 2 * np.pi + np.pi):
        tracks += [
            turning(f"thigh.{side}", seconds, X, swing * np.cos(angle)),
            turning(f"shin.{side}", seconds, X, 2 * swing * np.minimum(np.sin(angle), 0)),
            turning(f"arm.{side}", seconds, X, -swing * np.cos(angle)),
        ]
    return sr.Clip(tracks, events=[(0, "step"), (seconds / 2, "step")])


def figure() -> sr.Model:
    nodes = [
        Node("hips", None, (0, 0.9, 0)),
        Node("chest", "hips", (0, 0.3, 0)),
        Node("head", "chest", (0, 0.45, 0)),
    ]
    nodes.append(Node("visor", "head", (0, 0.02, -0.12)))
    parts = [Part(sr.Mesh.cube((0.4, 0.56, 0.22)), node="chest"), Part(sr.Mesh.sphere(0.16), node="head")]
    parts.append(Part(sr.Mesh.cube((0.22, 0.08, 0.1)), sr.Material("black"), "visor"))
    for side, x in ("L", -1), ("R", 1):
        limbs = (
            ("thigh shin foot", "hips", (0.11 * x, 0, 0), 0.43),
            ("arm forearm hand", "chest", (0.27 * x, 0.22, 0), 0.3),
        )
        for bones, parent, start, length in limbs:
            top, middle, end = (f"{bone}.{side}" for bone in bones.split())
            nodes += [
                Node(top, parent, start),
                Node(middle, top, -Y * length),
                Node(end, middle, -Y * length),
            ]
            for bone in top, middle:
                nodes.append(Node(f"{bone} middle", bone, -Y * length / 2))
                parts.append(Part(sr.Mesh.capsule(0.065, length / 2), node=f"{bone} middle"))
    wave = [
        turning("arm.L", 1.5, Z, PHASES * 0 - 2.3),
        turning("forearm.L", 1.5, Z, np.sin(PHASES * 6 * np.pi) / 2 - 0.6),
    ]
    clips = {"move": sr.BlendSpace([gait(1.1, 0.4), gait(0.65, 0.75)], [0, 1]), "wave": sr.Clip(wave)}
    return sr.Model(parts, nodes, clips)


class Marcher(sr.EntityState):
    def __init__(self, model: sr.Model, color: str, firefly: sr.Object) -> None:
        self.model, self.color, self.firefly, self.paces = model, color, firefly, 0

    def on_create(self, entity: sr.Entity) -> None:
        world, scene, me = self.area.world, self.area.scene, entity.id
        entity.components.add(sr.Capsule(0.3, 0.6, offset=(0, 0.9, 0)), sr.Character(), sr.RootMotion("hips"))
        entity.components.add(sr.Visual(self.model, color=self.color), sr.Animator("move"))
        self.arm = scene.add(sr.AnimationLayer(me, mask="arm.L", fade_out=0.3))
        scene.add(sr.LookAt(me, "head", max_angle=1.2), sr.Parent(self.firefly.id))
        scene.add(
            sr.TwoBoneIK(me, "hand.R", pole=(0.5, -1, 0.5), align=True),
            sr.Parent(me),
            position=(0.35, 1.3, -0.4),
        )
        torch = scene.add(
            sr.Mesh.cylinder(0.025, 0.5), sr.Parent(me), sr.BoneAttachment("hand.R", (0, 0.15, 0))
        )
        flame = sr.Visual(sr.Mesh.sphere(0.08), sr.Material("orange", unlit=True))
        scene.add(flame, sr.PointLight("orange", 1.5), sr.Parent(torch.id), position=(0, 0.3, 0))
        world.subscribe(sr.AnimationEvent, self.on_pace, entity=me)

    def on_pace(self, event: sr.AnimationEvent) -> None:
        self.paces += 1
        if self.paces % 8 == 1:
            sr.play_clip(self.area.world, self.arm.id, "wave", fade=0.3, loop=False, restart=True)

    def on_step(self) -> None:
        seconds = self.game.ticks * self.game.dt
        self.entity.components[sr.Animator].blend = 0.5 + np.sin(seconds / 2 + self.entity.position.x) / 2


class Parade(sr.AreaState):
    def on_create(self, area: sr.Area) -> None:
        area.world.install(sr.Characters())
        area.scene.add(sr.Plane(), sr.Visual(color="darkseagreen"))
        area.scene.add(
            sr.DirectionalLight(intensity=0.7, shadows=True), rotation=sr.look_rotation((1, -2, -1))
        )
        glow = sr.Visual(sr.Mesh.sphere(0.07), sr.Material("yellow", unlit=True))
        firefly, model = area.scene.add(glow, position=(0, 2.2, 0)), figure()
        for at, color in enumerate(("tomato", "gold", "skyblue", "orchid", "white")):
            angle = at * 2 * np.pi / 5
            area.create_entity(
                Marcher(model, color, firefly), (2.3 * np.cos(angle), 0, -2.3 * np.sin(angle))
            ).angle = angle
        area.camera.position = 0, 3, 6
        area.camera.look_at((0, 0.7, 0))


if __name__ == "__main__":
    launch("Marchers", Parade, Parade)
