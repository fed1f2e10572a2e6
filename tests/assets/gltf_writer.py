"""Small glTF files, written straight from the specification."""

import base64
import io
import json
import struct

import numpy as np
from PIL import Image

import serried as sr

CODES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
QUAD = [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]
QUAD_UVS = [(0, 1), (1, 1), (1, 0), (0, 0)]
UNLIT = {"extensions": {"KHR_materials_unlit": {}}}
# Red and green above blue and white.
CORNERS = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]], np.uint8)


def picture(pixels, kind="PNG", **options):
    Image.fromarray(np.asarray(pixels)).save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def data_uri(data):
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


def load(path, **options):
    return sr.Assets().models.load("model", path, **options).result()


class Gltf(dict):
    def __init__(self):
        super().__init__(asset={"version": "2.0"})
        self.binary = b""

    def add(self, kind, **item):
        self.setdefault(kind, []).append(item)
        return len(self[kind]) - 1

    def view(self, data, **more):
        start, self.binary = len(self.binary), self.binary + data + b"\0" * (-len(data) % 4)
        return self.add("bufferViews", buffer=0, byteOffset=start, byteLength=len(data), **more)

    def accessor(self, values, dtype="float32", **more):
        rows = np.array(values, dtype).reshape(len(values), -1)
        kinds = {"componentType": CODES[dtype], "type": TYPES[rows.shape[1]]}
        return self.add("accessors", bufferView=self.view(rows.tobytes()), count=len(rows), **kinds, **more)

    def quad(self, attributes=(), **primitive):
        attributes = {
            "POSITION": self.accessor(QUAD),
            "TEXCOORD_0": self.accessor(QUAD_UVS),
            **dict(attributes),
        }
        indices = self.accessor([0, 1, 2, 0, 2, 3], "uint8")
        return self.add("meshes", primitives=[{"attributes": attributes, "indices": indices, **primitive}])

    def texture(self, pixels=CORNERS, **sampler):
        image = self.add("images", name="paint", bufferView=self.view(picture(pixels)), mimeType="image/png")
        return self.add("textures", source=image, sampler=self.add("samplers", magFilter=9728, **sampler))

    def clip(self, name, *channels):
        """Each channel is a node, a path, an interpolation, times and values."""
        samplers = [
            {"input": self.accessor(times), "output": self.accessor(values), "interpolation": how}
            for _, _, how, times, values in channels
        ]
        aims = [
            {"sampler": at, "target": {"node": each[0], "path": each[1]}} for at, each in enumerate(channels)
        ]
        return self.add("animations", name=name, samplers=samplers, channels=aims)

    def document(self, uri=None):
        return {"buffers": [{"byteLength": len(self.binary), "uri": uri or data_uri(self.binary)}], **self}

    def glb(self):
        text = json.dumps({"buffers": [{"byteLength": len(self.binary)}], **self}).encode()
        chunks = (text + b" " * (-len(text) % 4), b"JSON"), (self.binary, b"BIN\0")
        body = b"".join(struct.pack("<I4s", len(data), kind) + data for data, kind in chunks)
        return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body

    def save(self, path, uri=None):
        path.write_bytes(self.glb() if path.suffix == ".glb" else json.dumps(self.document(uri)).encode())
        return path


def robot():
    """It has one of everything: a skin, a morph target, a texture, a sparse accessor and two clips."""
    file = Gltf()
    use = {"index": file.texture(), "extensions": {"KHR_texture_transform": {"scale": [1, 1], "rotation": 0}}}
    surface = {"baseColorTexture": use, "baseColorFactor": [1, 1, 1, 1], "metallicFactor": 0}
    material = file.add("materials", name="tin", pbrMetallicRoughness=surface, alphaMode="MASK")
    where = {"bufferView": file.view(bytes([2])), "componentType": 5121}
    sparse = {
        "count": 1,
        "indices": where,
        "values": {"bufferView": file.view(np.float32([0, 1, 0]).tobytes())},
    }
    target = {"POSITION": file.add("accessors", componentType=5126, type="VEC3", count=4, sparse=sparse)}
    skinning = {
        "JOINTS_0": file.accessor([(0, 0, 0, 0)] * 2 + [(1, 0, 0, 0)] * 2, "uint8"),
        "WEIGHTS_0": file.accessor([(255, 0, 0, 0)] * 4, "uint8", normalized=True),
    }
    file.add(
        "nodes",
        name="body",
        mesh=file.quad(skinning, material=material, targets=[target]),
        skin=0,
        weights=[0],
    )
    file.add("nodes", name="hip", children=[2], matrix=np.diag([1, 1, 2, 1]).reshape(-1).tolist())
    file.add("nodes", name="neck", translation=[0, 1, 0], rotation=[0, 0, 0, 1], children=[3])
    file.add(
        "nodes",
        name="hat",
        mesh=file.quad(material=material, mode=4),
        translation=[0, 0.5, 0],
        scale=[0.25] * 3,
    )
    lowered = np.eye(4)
    lowered[3, 1] = -1
    file.add("skins", joints=[1, 2], inverseBindMatrices=file.accessor([np.eye(4), lowered]))
    file.clip("lean", (2, "translation", "LINEAR", [0, 1], [(0, 1, 0), (2, 1, 0)]))
    file.clip("grow", (0, "weights", "CUBICSPLINE", [0, 2], [0, 0, 0, 0, 1, 0]))
    file["scene"] = file.add("scenes", nodes=[0, 1])
    return file
