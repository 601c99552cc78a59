# The commands that this machine lets the server ask for: argument lists, with no shell. The server can name one, and
# never send one. None runs in observe mode, and a step with no command is skipped. Restart the agent after a change.
actions:
  reset-gpu: [fleethealth, reset-gpu]
  reboot: [systemctl, reboot]
  # The built-in burn-in needs an NVIDIA GPU. Any other passes by exiting 0.
  # burn-in: [dcgmi, diag, -r, '2']
