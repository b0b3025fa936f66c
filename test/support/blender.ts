import { run } from './process.ts';

/** A scene of three frames that renders in a moment, with no GPU. */
export function saveScene(file: string) {
  const script = `import bpy
scene = bpy.context.scene
scene.render.engine = "CYCLES"
scene.cycles.samples, scene.cycles.use_denoising = 1, False
scene.render.resolution_x = scene.render.resolution_y = 16
scene.frame_end = 3
bpy.ops.wm.save_as_mainfile(filepath=${JSON.stringify(file)})`;
  return run('blender', ['-b', '--factory-startup', '--python-expr', script]);
}
