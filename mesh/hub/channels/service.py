from mesh.hub.hub import Hub


async def run(hub: Hub) -> None:
    pass
