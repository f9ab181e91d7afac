//! OpenSSL's counter mode, with its state in our hands. To restart it through `EVP_EncryptInit`
//! looks parameters up by name, which costs more than encrypting a frame.

#![allow(unsafe_code)]

use std::ffi::{c_uint, c_void};

use openssl::cipher_ctx::CipherCtx;
use openssl::error::ErrorStack;
use zeroize::Zeroizing;

use crate::wire::{BLOCK_LEN, Block};

// In libcrypto, but not declared by `openssl-sys`.
unsafe extern "C" {
    fn CRYPTO_ctr128_encrypt(
        input: *const u8,
        output: *mut u8,
        len: usize,
        key: *const c_void,
        counter: *mut Block,
        keystream: *mut Block,
        used_len: *mut c_uint,
        encrypt_block: unsafe extern "C" fn(*const Block, *mut Block, *const c_void),
    );
}

/// What OpenSSL passes to `encrypt_block` as the key.
struct Call<'a> {
    ecb: &'a mut CipherCtx,
    outcome: Result<(), ErrorStack>,
}

/// # Safety
/// `input` and `output` must be blocks, and `call` a `Call` to which nothing else refers.
unsafe extern "C" fn encrypt_block(input: *const Block, output: *mut Block, call: *const c_void) {
    // SAFETY: the caller guarantees it.
    let (mut block, call) =
        unsafe { (Zeroizing::new(*input), &mut *call.cast::<Call>().cast_mut()) };
    if let Err(error) = transform_block(call.ecb, &mut block) {
        call.outcome = Err(error);
    }
    // SAFETY: as above.
    unsafe { *output = *block };
}

pub(super) fn transform_block(ecb: &mut CipherCtx, block: &mut Block) -> Result<(), ErrorStack> {
    // OpenSSL wants a spare block of room.
    let mut output = Zeroizing::new([0; 2 * BLOCK_LEN]);
    ecb.cipher_update(block, Some(&mut *output))?;
    block.iter_mut().zip(output.iter()).for_each(|(octet, new)| *octet = *new);
    Ok(())
}

#[derive(Default)]
pub(super) struct Counter {
    next_block: Block,
    keystream: Zeroizing<Block>,
    /// Of `keystream`, or 0 once it is all used.
    used_len: c_uint,
}

impl Counter {
    pub fn at(next_block: Block) -> Self {
        Self { next_block, ..Self::default() }
    }

    /// `ecb` encrypts single blocks. After an error `octets` must not be used.
    pub fn apply(&mut self, ecb: &mut CipherCtx, octets: &mut [u8]) -> Result<(), ErrorStack> {
        let (mut call, text) = (Call { ecb, outcome: Ok(()) }, octets.as_mut_ptr());
        // SAFETY: it works in place on so many octets, keeps no pointer, and keeps `used_len` below
        // the length of a block. It passes `call` only to `encrypt_block`, with two of our blocks.
        unsafe {
            CRYPTO_ctr128_encrypt(
                text,
                text,
                octets.len(),
                (&raw mut call).cast(),
                &mut self.next_block,
                &mut *self.keystream,
                &mut self.used_len,
                encrypt_block,
            );
        }
        call.outcome
    }
}
