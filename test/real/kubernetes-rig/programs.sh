# Puts the programs that test/real/components/kubernetes.sh installed on the PATH.
RIG=${XDG_CACHE_HOME:-$HOME/.cache}/fleethealth-test
export PATH=$RIG/kubernetes/bin:$RIG/runc/bin:$RIG/containerd/usr/bin:$PATH
