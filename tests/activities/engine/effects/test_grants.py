from ditto_activities import Grant, Settings, Stores


def test_a_grants_id_and_scope():
    anything = Grant.of("ping", "Allow", "this_tool", 1)
    assert anything.id == "ac10ab6c5da78fc6"
    assert anything.covers("ping", {"n": 1}) and not anything.covers("pong", {"n": 1})
    one = Grant.of("ping", "Deny", {"this_call": {"args": {"a": 1, "b": [2, 3]}}}, 1)
    assert one.covers("ping", {"b": [2, 3], "a": 1})
    assert not one.covers("ping", {"a": True, "b": [2, 3]}) and not one.covers("ping", {"a": 1, "b": [3, 2]})


async def test_the_store(database_url, tmp_path, tenant):
    settings = Settings.load(home=tmp_path, database_url=database_url)
    first, second = Grant.of("b", "Allow", "this_tool", 1), Grant.of("a", "Deny", "this_tool", 2, "it's\0")
    async with await Stores.open(settings) as stores:
        for grant in (first, second):
            assert await stores.grants(tenant).save(grant) == grant
    async with await Stores.open(settings) as stores:
        grants, others = stores.grants(tenant), stores.grants(f"{tenant}-other")
        renewed = await grants.save(Grant.of("b", "Allow", "this_tool", 3))
        assert (await grants.load(), await grants.load("a")) == ([renewed, second], [second])
        assert (await others.load(), await others.revoke(first.id), await others.clear()) == ([], None, 0)
        assert (await grants.revoke(first.id), await grants.revoke(first.id)) == (renewed, None)
        assert (await grants.clear(), await grants.load()) == (1, [])
