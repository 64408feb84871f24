"""The text of GPU kernels, and its compilation to PTX. Nothing here touches a device."""
