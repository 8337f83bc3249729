-- Format version 3. docs/reference/stored-formats.md describes every field.

CREATE TABLE records (
    name TEXT PRIMARY KEY,
    json TEXT NOT NULL
);

CREATE TABLE circuits (
    name TEXT PRIMARY KEY,
    qpy BLOB NOT NULL
);

CREATE TABLE settings (
    position INTEGER PRIMARY KEY,
    circuit TEXT NOT NULL,
    parameter_values TEXT NOT NULL,
    shots INTEGER NOT NULL
);

CREATE TABLE shards (
    position INTEGER PRIMARY KEY,
    identity TEXT NOT NULL UNIQUE,
    label TEXT NOT NULL,
    time TEXT,
    shots TEXT NOT NULL,
    provenance TEXT NOT NULL,
    first_setting INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE counts (
    shard INTEGER NOT NULL REFERENCES shards,
    copy INTEGER NOT NULL,
    tally BLOB NOT NULL,
    PRIMARY KEY (copy, shard)
);

CREATE TABLE jobs (
    position INTEGER PRIMARY KEY,
    tag TEXT NOT NULL,
    instance TEXT NOT NULL,
    shots INTEGER NOT NULL,
    repeats TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    estimate REAL NOT NULL,
    cap INTEGER NOT NULL,
    state TEXT NOT NULL,
    sent REAL NOT NULL,
    changed REAL NOT NULL,
    job_id TEXT UNIQUE,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    seconds REAL,
    uptime REAL NOT NULL DEFAULT 0,
    positions TEXT,
    left_out TEXT NOT NULL DEFAULT '{}',
    resource_units REAL
);

CREATE TABLE results (
    job_id TEXT PRIMARY KEY,
    raw BLOB NOT NULL
);

CREATE TABLE checksums (
    name TEXT PRIMARY KEY,
    total INTEGER NOT NULL
);

INSERT INTO checksums VALUES ('records', 0), ('circuits', 0), ('settings', 0), ('shards', 0), ('counts', 0), ('jobs', 0);
