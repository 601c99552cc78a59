config:
  mode: observe
  fleet: [{ name: 'e[1-2]', elastic: true }]
  cloud: { ec2: { tag: a=b } }
until: 1h
events:
  - { at: 20m, mode: approve }
  - { at: 25m, machine: e1, act: approve }
expect:
  decisions:
    - { at: 10m, type: would, machine: 'e[1-2]', rule: shutdown }
    - { at: 25m, type: shutdown-drain, machine: e1 }
    - { at: 25m, type: shutdown, machine: e1 }
    - { at: 35m, type: page, name: shutdown-approval }
