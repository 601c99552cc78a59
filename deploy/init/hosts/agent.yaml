# The commands that this machine lets the server ask for: argument lists, with no shell. The server can name one, and
# never send one. None runs in observe mode, and a step with no command is skipped. Restart the agent after a change.
actions:
  reset-gpu: [fleethealth, reset-gpu]
  reboot: [systemctl, reboot]
  # The built-in burn-in needs an NVIDIA GPU. Any other passes by exiting 0.
  # burn-in: [dcgmi, diag, -r, '2']

  # How to keep new work off this machine, and to make running work leave. With no drain, it waits for GPU processes to end.
  # cordon: [/usr/local/bin/pool, remove]
  # uncordon: [/usr/local/bin/pool, add]
  # is-cordoned: [/usr/local/bin/pool, is-removed]
  # drain: [/usr/local/bin/pool, evict]
