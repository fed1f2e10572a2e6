"""Sparks, smoke and the like. A particle is no entity, and no part of the world's state."""

from serried.render.particles.plugin import Particles, emit_particles
from serried.render.particles.style import ParticleEmitter, ParticleStyle

__all__ = ["ParticleEmitter", "ParticleStyle", "Particles", "emit_particles"]
