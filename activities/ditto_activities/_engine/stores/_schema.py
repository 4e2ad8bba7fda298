"""The first version of the engine's own tables, in SQL that SQLite and PostgreSQL both accept."""

ENGINE_TABLES: tuple[str, ...] = (
    """CREATE TABLE tasks (
        tenant TEXT NOT NULL,
        id TEXT NOT NULL,
        workflow TEXT NOT NULL,
        workflow_id TEXT NOT NULL,
        fingerprint TEXT NOT NULL,
        created_at DOUBLE PRECISION NOT NULL,
        claimed_at DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (tenant, id)
    )""",
    """CREATE TABLE receipts (
        tenant TEXT NOT NULL,
        key TEXT NOT NULL,
        task TEXT NOT NULL,
        step TEXT NOT NULL,
        tool TEXT NOT NULL,
        effect TEXT NOT NULL,
        arguments_digest TEXT NOT NULL,
        arguments TEXT NOT NULL,
        state TEXT NOT NULL,
        doubted INTEGER NOT NULL,
        fence BIGINT NOT NULL,
        lease_until DOUBLE PRECISION NOT NULL,
        result TEXT,
        note TEXT,
        created_at DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (tenant, key)
    )""",
    "CREATE INDEX receipts_by_call ON receipts (tenant, task, tool, arguments_digest)",
    """CREATE TABLE grants (
        tenant TEXT NOT NULL,
        id TEXT NOT NULL,
        position BIGINT NOT NULL,
        tool TEXT NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (tenant, id)
    )""",
)
