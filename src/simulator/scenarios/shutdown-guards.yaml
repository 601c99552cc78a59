# Each elastic machine is idle from the start, and has its own reason to be left.
config:
  fleet:
    - { name: fixed }
    - { name: 'e[1-5]', elastic: true }
  cloud: { ec2: { tag: a=b } }
durations: { burnIn: 20m }
until: 50m
events:
  - { at: 0s, machine: e1, launch: 0s, protected: true }
  - { at: 1m, machine: e2, act: cordon }
  - { at: 1m, machine: e3, act: maintain, for: 1h }
  - { at: 1m, machine: e4, class: degraded }
  - { at: 1m, machine: e5, busy: 25m }
  - { at: 35m, cloudOutage: 5m }
  - { at: 39m, act: pause }
  - { at: 45m, act: resume }
expect:
  decisions:
    - { at: 10m, type: shutdown-cancelled, machine: e1 }
    - { at: 10m, type: page, name: shutdown-failed }
    - { at: 20m, type: shutdown-cancelled, machine: e1 }
    - { at: 30m, type: shutdown-cancelled, machine: e1 }
    - { at: 32m, type: shutdown, machine: e4 }
    - { at: 45m, type: shutdown, machine: e5 }
    - { at: 50m, type: shutdown-cancelled, machine: e1 }
