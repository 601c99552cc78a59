# What test/real/kubernetes-rig starts: a control plane, kubelets with containerd, Helm, and umoci to build images.
need ip iproute2
need jq jq
need curl curl
need openssl openssl
conda_forge kubernetes kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16
conda_forge runc runc=1.4.1
conda_forge helm kubernetes-helm=4.2.0

# Unpacked, not installed: the containerd package would start a service, and displace a Docker that is there.
unpacked=${XDG_CACHE_HOME:-$HOME/.cache}/fleethealth-test/containerd
if [ ! -f "$unpacked/.installed" ]; then
  rm -rf "$unpacked"
  mkdir -p "$unpacked/debs"
  apt-get update -qq
  (cd "$unpacked/debs" && apt-get download -qq containerd containernetworking-plugins busybox-static umoci)
  for package in "$unpacked"/debs/*.deb; do dpkg -x "$package" "$unpacked"; done
  rm -r "$unpacked/debs"
  touch "$unpacked/.installed"
fi
