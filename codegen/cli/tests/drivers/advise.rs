//! `gearsmith advise`.

use crate::{Folder, Outcome};

const LOG: &str = "batch,seq,count\n1,16,2000\n1,100,50\n8,100,30\n1,128,1024\n";
const BEST_TWO: &str = r#"{"gears":[{"batch":1,"seq":16},{"batch":1,"seq":128}]}"#;

fn advise(log: impl AsRef<[u8]>, flags: &str) -> Outcome {
    Folder::new().write("log.csv", log).gearsmith(&format!("advise log.csv {flags}"))
}

#[test]
fn the_commonest_shapes_come_in_every_notation_and_can_be_pasted() {
    let (outcome, folder) = (advise(LOG, "--gears 2"), Folder::new());
    outcome.prints("# These gears match 97.4% of 3104 calls.").prints("{ batch = 1, seq = 16 },  # 64.4% of calls");
    let [_, in_a_spec, flat, bracket] = outcome.stdout.split("\n\n").collect::<Vec<_>>()[..] else {
        panic!("{}", outcome.stdout)
    };
    folder.write("demo.toml", format!("[op.a]\nkind = 'relu'\ninputs.x = ['batch', 'seq']\n{in_a_spec}"));
    folder.gearsmith("explain demo.toml").prints("gear 2: batch=1, seq=128");
    folder.write("a.ini", format!("[ascend_context]\ninput_shape=x:[-1,-1]\n{bracket}"));
    let flat = format!("--input_shape=x:-1,-1 {}", flat.lines().last().unwrap().replace('"', ""));
    for notation in ["--config a.ini", &flat] {
        let listed: serde_json::Value =
            serde_json::from_str(&folder.gearsmith(&format!("gears --json {notation}")).succeeds().stdout).unwrap();
        assert_eq!(listed, serde_json::json!({ "gears": [{ "x": [1, 16] }, { "x": [1, 128] }] }));
    }
}

#[test]
fn padding_covers_the_largest_shape_and_is_compared_with_powers_of_two() {
    advise("seq\n3\n3\n5\n5\n5\n9\n", "--gears 2 --pad")
        .prints("# Padding 6 calls up to these 2 gears adds 13.3% to their work.\n# Powers of two would take 3 gears, and add 60.0%.")
        .prints("dynamic_dims=[5],[9]");
    advise(LOG, "--gears 2 --pad --json").prints(r#"{"gears":[{"batch":1,"seq":128},{"batch":8,"seq":100}]}"#);
}

#[test]
fn a_log_is_read_as_spreadsheets_save_it() {
    let utf16: Vec<u8> =
        format!("\u{FEFF}{}", LOG.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    advise(utf16, "--gears 2 --json").prints(BEST_TWO);
    for log in [
        "\u{FEFF}sep=;\r\nTraffic, May;;\r\n\r\nbatch; seq ;Count;\r\n1;16,00;2\u{a0}000;\r\n;;;\r\n1;128;1.024,00;\r\n8;100;3,0E+01;\r\n",
        ",batch,seq,count\r0,1,16.0,\"2,000\"\r1,1,128,1e3\r2,8,100,999\r",
        "\"batch\",\"seq\"\n\"1\",\"16\"\n1,128\n8,100\n1,16\n1,128",
        "entry,batch,rows,seq,count,misses,mean_us,max_us,log_version\nenc,1,,16,5,0,1.234,2.00,1\nenc,1,,128,4,4,,,1\n,,,,90,,,,1\n",
    ] {
        advise(log, "--gears 2 --json").prints(BEST_TWO);
    }
    advise("id,seq,batch\n7,16,1\n8,128,1\n", "--gears 2 --json --dims batch,seq").prints(BEST_TWO);
    advise("when,batch,seq\n10:02,1,16\n10:03,1,128\n", "--gears 2 --json")
        .prints(BEST_TWO)
        .says("\"when\" has no sizes");
    advise("entry,'count,count\n'=a,7,1\nb,9,5\n", "--gears 1 --json --op =a").prints(r#"[{"count":7}]"#);
}

#[test]
fn a_fault_in_a_log_is_named_with_its_line() {
    for (log, message) in [
        ("seq\r\n16\r\n\r\n-3\r\n", "cannot read `log.csv`: line 4: `seq` is `-3`, which is no whole number"),
        ("seq,count\n16,2.5\n", "line 2: `count` is `2.5`, which is no whole number"),
        ("seq;count\n16;1.000\n", "line 2: `count` is `1.000`, where the mark may group thousands or begin a fraction"),
        ("seq,count\n16,1,000\n", "line 2: `000` is in no column"),
        ("batch,seq\n1,16\n,32\n", "line 3: `batch` is empty"),
        ("seq,count\n16,4\n,4\n", "line 3: `seq` is empty"),
        ("batch,seq\n#N/A,16\n1,16\n", "`batch` is `#N/A`, which is no whole number from 0 to 2^40; `--dims` names"),
        ("1,16\n1,128\n", "it needs a row with the names of the dims"),
        ("", "it needs a row with the names of the dims"),
        ("seq,count\n", "it has no calls"),
        ("count\n4\n", "it has no column for a dim"),
        ("seq,seq\n1,2\n", "it has two columns `seq`"),
        ("entry,seq\na,1\nb,2\n", "it has calls of `a`, `b`; choose one with `--op`"),
        ("seq,log_version\n1,2\n", "this log is of version 2, but this Gearsmith reads only version 1"),
        ("seq,count\n1,1099511627776\n2,1\n", "line 3: the calls are over the limit"),
    ] {
        advise(log, "--gears 2").fails(message);
    }
    advise("a,b\n1099511627776,2\n", "--gears 2 --pad").fails("over the limit of 2^40 elements");
    assert_eq!(advise(LOG, "--gears 0").status, Some(2));
}

#[test]
fn with_a_spec_gains_are_measured_and_shapes_that_it_refuses_are_left_out() {
    let folder = Folder::new();
    folder.write(
        "add.toml",
        "[op.a]\nkind = 'add'\ninputs = { a = ['rows', 64], b = ['rows', 64] }\nbounds.rows = '1~8'",
    );
    folder.write("log.csv", "rows,count\n9,900\n2,5\n").write("other.csv", "row\n2\n");
    folder
        .gearsmith("advise log.csv --gears 1 --spec add.toml")
        .prints("{ rows = 2 },  # 0.6% of calls, each ")
        .prints("\"2,2\"")
        .prints("=[2];[2]");
    folder.gearsmith("advise other.csv --gears 1 --spec add.toml").fails("did you mean `rows`?");
}
