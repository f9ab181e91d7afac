//! Each wrapper against the cases in `published_answers.txt`.

use super::*;

struct Case(&'static str);

impl Case {
    fn get(&self, name: &str) -> Vec<u8> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(" ="));
        hex::decode(value.unwrap().trim()).unwrap()
    }

    fn array<const N: usize>(&self, name: &str) -> [u8; N] {
        self.get(name).try_into().unwrap()
    }

    fn expect(&self, name: &str, octets: &[u8]) {
        assert_eq!(hex::encode(octets), hex::encode(self.get(name)), "{}", self.0);
    }
}

fn cases(primitive: &str, count: usize) -> Vec<Case> {
    let paragraphs = include_str!("published_answers.txt").split("\n\n");
    let cases: Vec<Case> =
        paragraphs.filter(|text| text.starts_with(&format!("{primitive}:"))).map(Case).collect();
    assert_eq!(cases.len(), count);
    cases
}

#[test]
fn aes_blocks_match_fips_197_and_sp_800_38a() {
    for case in cases("aes-128-ecb", 3) {
        let (key, mut text) = (Zeroizing::new(case.array("key")), case.get("input"));
        Aes::new(AesMode::EncryptBlocks, &key).unwrap().apply(&mut text).unwrap();
        case.expect("output", &text);
        Aes::new(AesMode::DecryptBlocks, &key).unwrap().apply(&mut text).unwrap();
        case.expect("input", &text);
    }
}

#[test]
fn ctr_matches_sp_800_38a_in_pieces_of_any_length() {
    for case in cases("aes-128-ctr", 1) {
        let ctr = Aes::new(AesMode::Ctr, &Zeroizing::new(case.array("key"))).unwrap();
        let mut text = case.get("input");
        for piece_len in 1..=text.len() {
            for expected in ["output", "input"] {
                ctr.start_at(&case.array("counter")).unwrap();
                text.chunks_mut(piece_len).for_each(|piece| ctr.apply(piece).unwrap());
                case.expect(expected, &text);
            }
        }
    }
}

fn check_hmac(primitive: &str, new: fn(&[u8]) -> Result<Hmac, CryptoError>) {
    for case in cases(primitive, 7) {
        let mut mac = vec![0; case.get("output").len()];
        new(&case.get("key")).unwrap().sign(&case.get("input"), &mut mac).unwrap();
        case.expect("output", &mac);
    }
}

#[test]
fn hmac_sha_1_matches_rfc_2202() {
    check_hmac("hmac-sha-1", Hmac::sha1);
}

#[test]
fn hmac_sha_256_matches_rfc_4231() {
    check_hmac("hmac-sha-256", Hmac::sha256);
}

#[test]
fn hkdf_matches_rfc_5869() {
    for case in cases("hkdf-sha-256", 3) {
        let mut keys = vec![0; case.get("output").len()];
        hkdf_sha256(&case.get("salt"), &case.get("input"), &case.get("info"), &mut keys).unwrap();
        case.expect("output", &keys);
    }
}

#[test]
fn x25519_matches_rfc_7748() {
    let private_key = |case: &Case| X25519::new(&case.array("key")).unwrap();
    for case in cases("x25519", 4) {
        case.expect("output", &private_key(&case).agree(&case.get("input")).unwrap());
    }
    for case in cases("x25519-public-key", 2) {
        case.expect("output", &private_key(&case).public_key().unwrap());
    }
}
