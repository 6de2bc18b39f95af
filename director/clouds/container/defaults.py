"""The cloud config that applies while none is stored."""

from pathlib import Path

CONTAINER_CLOUD_CONFIG: str = Path(__file__).with_name("cloud-config.yml").read_text("utf-8")
