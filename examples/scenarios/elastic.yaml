# Five machines that are billed by the hour, and one that is owned.
config:
  fleet:
    - { name: thor-1 }
    - { name: 'burst-[1-5]', gpus: 8, elastic: true }
  ladder: [reboot]
  governor: { floor: 70% }
  cloud:
    ec2: { tag: fleet=burst }
    window: [{ closed: 50m }, { open: 10m }]
failedBurnIns: { burst-5: 1 }
until: 3h
events:
  - { at: 0s, machine: 'burst-[1-2]', launch: 3m }
  - { at: 0s, machine: burst-3, launch: never }
  - { at: 0s, machine: 'burst-[4-5]', launch: 3m }
  # burst-1 is idle from 20 min, and burst-2 works through its first window.
  - { at: 5m, machine: burst-1, busy: 15m }
  - { at: 5m, machine: burst-2, busy: 70m }
  - { at: 10m, machine: burst-4, outage: 3h }
  - { at: 20m, machine: burst-5, class: off-bus }
  # A new instance under an old name.
  - { at: 115m, machine: burst-1, launch: 3m }
expect:
  decisions:
    - { at: 690, type: shutdown, machine: burst-4 }
    - { at: 30m, type: shutdown, machine: burst-3 }
    # Its reboot did not help, so it is replaced, where a fixed machine would be quarantined.
    - { at: 31m, type: shutdown, machine: burst-5 }
    - { at: 50m, type: shutdown-drain, machine: burst-1 }
    - { at: 50m, type: shutdown, machine: burst-1 }
    - { at: 110m, type: shutdown-drain, machine: burst-2 }
    - { at: 110m, type: shutdown, machine: burst-2 }
    - { at: 165m, type: shutdown-drain, machine: burst-1 }
    - { at: 165m, type: shutdown, machine: burst-1 }
  states: { thor-1: Healthy, 'burst-[1-5]': Healthy }
