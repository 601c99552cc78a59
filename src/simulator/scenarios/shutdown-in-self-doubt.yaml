# The server is cut off from most of its fleet, so the silent machines are not taken for down.
config:
  fleet: [{ name: 'e[1-4]', elastic: true }]
  cloud: { ec2: { tag: a=b } }
until: 1h
events:
  - { at: 1m, machine: 'e[1-3]', outage: 30m }
expect:
  decisions:
    - { at: 31m, type: shutdown, machine: e4 }
    - { at: 41m, type: shutdown, machine: 'e[1-3]' }
