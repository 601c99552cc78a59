# A fence agent, and a simulated management controller for it to talk to.
need fence_ipmilan fence-agents
need ipmitool ipmitool
need ipmi_sim openipmi
