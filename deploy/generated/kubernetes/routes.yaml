# yaml-language-server: $schema=./routes.schema.json
#
# Edit a copy, run `render-router check` and `render-router diff` on it, then save it here: running routers pick it
# up within two seconds. A file with errors is refused, and the last good rules stay in force.
# Every key is described in docs/routes.md.

# A job names its tier in the header `tier` or the body's "tier". Any other tier is dead-lettered.
tiers: [cpu, gpu, gpu-xl]

# What conditions may read, besides tier, priority and id. A comparison with an absent field never matches.
fields:
  vram_gb: { type: number }

# Each stream has its own workers, priorities, alarms and dashboard.
streams:
  render-thumbnails:
    timeout: 5m # the longest run of one attempt
    alarms: { depth: 5000, oldest: 5m } # most jobs that may wait, and for how long
  render-print:
    requires: { vram_gb: 48 } # a worker must say `--has vram_gb=48`, or more
    timeout: 1h
    alarms: { depth: 100, oldest: 1h }
  render-gpu-xl:
    requires: { vram_gb: 80 }
    timeout: 4h
    alarms: { depth: 20, oldest: 1h }

# The first match wins. `when` is JsonLogic, as here, or a selector such as: vram_gb > 48 AND priority = 'high'
routes:
  - name: gpu-job-stamped-cpu
    tier: cpu
    when: { ">": [{ var: vram_gb }, 0] }
    reject: The job needs a GPU but is stamped cpu.
  - name: thumbnails
    tier: cpu
    to: render-thumbnails
  - name: too-big-for-print
    tier: gpu
    when: { ">": [{ var: vram_gb }, 48] }
    reject: The job needs more than 48 GB. Stamp it gpu-xl.
  - name: print
    tier: gpu
    to: render-print
  - name: too-big-for-any-card
    tier: gpu-xl
    when: { ">": [{ var: vram_gb }, 80] }
    reject: The job needs more than 80 GB, and no card has that.
  - name: billboards
    tier: gpu-xl
    to: render-gpu-xl

# These run at every check and reload. `expect` is a stream or a dead-letter reason.
tests:
  - job: { tier: gpu, vram_gb: 40 }
    expect: render-print
  - job: { tier: cpu, vram_gb: 40 }
    expect: rejected
  - job: { frame: 12 }
    expect: missing-tier

stream_replicas: 3
