#!/bin/sh
# Stands in for NVIDIA's container runtime, which also wraps runc: it mounts NVML into containers that ask for it.
# It runs under two names. As `runc-by-default` it does so only while the node says that it is the default.
previous=
for word; do
    [ "$previous" = --bundle ] && spec=$word/config.json
    previous=$word
done
if [ -n "$spec" ] && grep -q NVIDIA_VISIBLE_DEVICES=all "$spec"; then
    if [ "${0##*/}" = nvidia ] || [ -e /opt/node/nvidia-is-default ]; then
        driver='{"destination":"/usr/local/nvidia/lib64","type":"bind","source":"/opt/node/driver","options":["rbind","ro"]}'
        sed -i -e "s|\"mounts\":\[|&$driver,|" -e 's|"env":\[|&"LD_LIBRARY_PATH=/usr/local/nvidia/lib64",|' "$spec"
    fi
fi
exec runc "$@"
