const TIERS = ['cpu', 'gpu', 'gpu-xl'];

/** A render job of about `bytes` bytes. Every `deadEvery`th has an unknown tier. */
export function jobOf(index: number, bytes = 500, deadEvery = 0) {
  const tier = deadEvery && index % deadEvery === 0 ? 'tpu' : TIERS[index % 3];
  const id = `sh${index % 97}-f${index}`;
  const job = { id, tier, frame: index, ...(tier !== 'cpu' && { vram_gb: 8 + (index % 40) }) };
  if (bytes <= 100) return JSON.stringify({ ...job, scene: `/farm/orchard/sh${index % 97}/poster.blend` });
  const full = {
    ...job,
    scene: `/farm/orchard/sh${index % 97}/lighting/poster_v${index % 13}.blend`,
    output: `/farm/out/orchard/sh${index % 97}/beauty.${index}.exr`,
    settings: { samples: 256, width: 3840, height: 2160, denoise: true, engine: 'CYCLES' },
    layers: ['beauty', 'depth', 'normal'],
    notes: '',
  };
  full.notes = 'n'.repeat(Math.max(0, bytes - JSON.stringify(full).length));
  return JSON.stringify(full);
}
