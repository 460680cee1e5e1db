"""Gymnasium's robots, with the physics that D4RL's files were recorded in.

Its v4 robots have the bodies and rewards of Gym's v2, which v5 changed. MuJoCo itself has changed
too: in what a capsule weighs, and in how far apart two geoms touch.
"""

import mujoco
from gymnasium.envs.mujoco import half_cheetah_v4, hopper_v4, walker2d_v4
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv

_HIDDEN_GROUP = 3  # Of geoms that have mass, and are not drawn.


class MujocoPyPhysics(MujocoEnv):
    """Goes before one of Gymnasium's robots in a list of base classes."""

    def _load_spec(self) -> mujoco.MjSpec:
        return mujoco.MjSpec.from_file(self.fullpath)

    def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        spec = self._load_spec()
        _weigh_capsules_as_cylinders(spec)
        # A contact's margin was the larger of its two geoms', and is now their sum.
        for floor_or_wall in spec.worldbody.geoms:
            floor_or_wall.margin = 0.0
        model = spec.compile()
        screen = model.vis.global_
        screen.offwidth = max(screen.offwidth, self.width)
        screen.offheight = max(screen.offheight, self.height)
        return model, mujoco.MjData(model)


class HalfCheetah(MujocoPyPhysics, half_cheetah_v4.HalfCheetahEnv):
    pass


class Hopper(MujocoPyPhysics, hopper_v4.HopperEnv):
    pass


class Walker2d(MujocoPyPhysics, walker2d_v4.Walker2dEnv):
    pass


def _weigh_capsules_as_cylinders(spec: mujoco.MjSpec) -> None:
    """A capsule had the mass and inertia of a cylinder that is longer by half a radius each way."""
    model = spec.compile()  # It turns every way of placing a geom into a position and a size.
    capsules = [
        (body, geom, model.geom(geom.name))
        for body in spec.bodies
        for geom in body.geoms
        if geom.type == mujoco.mjtGeom.mjGEOM_CAPSULE
    ]
    for body, capsule, compiled in capsules:
        radius, half_length, _ = compiled.size
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_CYLINDER,
            size=(radius, half_length + radius / 2, 0),
            pos=compiled.pos,
            quat=compiled.quat,
            density=capsule.density,
            contype=0,
            conaffinity=0,
            group=_HIDDEN_GROUP,
        )
        capsule.density = 0.0
