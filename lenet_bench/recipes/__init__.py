"""Every setting of a run, the choices that each allows, and the presets."""
