"""Why this machine cannot build and run a bug. With a server, others build, and nothing is known of them here."""

from kfc.session import is_embedded
from kfc_bus.service import Blobs
from kfc_runtime.home import Home
from kfc_schemas.bench import BenchBug
from kfc_validator.kernel import fitness
from kfc_validator.kernel.build.sources import Sources
from kfc_workspace.trees import TreeStore


def kernel_obstacle(
    *,
    title: str | None,
    build_image: str | None = None,
    config: bytes | None = None,
    reproducer: bytes | None = None,
    version: tuple[int, ...] | None = None,
) -> str | None:
    if not is_embedded():
        return None
    # The image's compilers build the kernel, but this machine's build the reproducer.
    if build_image:
        return fitness.obstacle(reproducer=reproducer)
    return fitness.obstacle(title=title, config=config, reproducer=reproducer, version=version)


async def obstacle_to(bug: BenchBug, blobs: Blobs) -> str | None:
    """Once its config, reproducer and tree are at hand."""
    target = bug.target
    if target.kind != "kernel":
        return None
    tree = TreeStore(Home.from_settings().cache).find(bug.source.tree_id)
    return kernel_obstacle(
        title=bug.title,
        build_image=target.build_image,
        config=await blobs.get(target.config),
        reproducer=await blobs.get(target.repro) if target.repro and not target.syz else None,
        version=Sources(tree.path).version if tree else None,
    )
