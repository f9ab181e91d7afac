//! OpenSSL's HMAC through `EVP_MAC`, which the `openssl` crate does not wrap. Its safe route,
//! `EVP_DigestSign`, looks algorithms up for every message and adds a fifth to the daemon's load.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{self, NonNull};

use openssl::error::ErrorStack;
use openssl_sys as sys;
use zeroize::Zeroizing;

pub(super) const MAX_MAC_LEN: usize = 32;
/// Before 3.0.3, OpenSSL did not restart a MAC unless it was given the key again.
const RESTARTS_WITHOUT_KEY_SINCE: i64 = 0x3000_0030;

// In libcrypto, but not declared by `openssl-sys`.
unsafe extern "C" {
    fn OSSL_PARAM_construct_utf8_string(
        name: *const c_char,
        text: *mut c_char,
        len: usize,
    ) -> sys::OSSL_PARAM;
}

fn check(status: c_int) -> Result<(), ErrorStack> {
    if status == 1 { Ok(()) } else { Err(ErrorStack::get()) }
}

pub(super) struct HmacContext {
    context: NonNull<sys::EVP_MAC_CTX>,
    /// Until OpenSSL has been given it for good.
    key: Option<Zeroizing<Vec<u8>>>,
}

// SAFETY: the context belongs to no thread, and is reached only through `&mut self`.
unsafe impl Send for HmacContext {}

impl HmacContext {
    pub fn new(digest_name: &'static CStr, key: &[u8]) -> Result<Self, ErrorStack> {
        openssl::init();
        // SAFETY: the name ends in NUL, and null asks for the default library and properties.
        let hmac = unsafe { sys::EVP_MAC_fetch(ptr::null_mut(), c"HMAC".as_ptr(), ptr::null()) };
        let hmac = NonNull::new(hmac).ok_or_else(ErrorStack::get)?.as_ptr();
        // SAFETY: `hmac` is live, and the context takes a reference of its own before ours goes.
        let context = unsafe {
            let context = sys::EVP_MAC_CTX_new(hmac);
            sys::EVP_MAC_free(hmac);
            context
        };
        let context = NonNull::new(context).ok_or_else(ErrorStack::get)?;
        let hmac = Self { context, key: Some(Zeroizing::new(key.to_vec())) };
        // SAFETY: both strings are static and end in NUL, which a length of 0 says to look for.
        // OpenSSL only reads them, and the list has its end.
        check(unsafe {
            let name = digest_name.as_ptr().cast_mut();
            let digest = OSSL_PARAM_construct_utf8_string(c"digest".as_ptr(), name, 0);
            let parameters = [digest, sys::OSSL_PARAM_construct_end()];
            sys::EVP_MAC_CTX_set_params(context.as_ptr(), parameters.as_ptr())
        })?;
        Ok(hmac)
    }

    /// A shorter MAC leaves the end of `mac` as it was.
    pub fn sign(&mut self, parts: &[&[u8]], mac: &mut [u8; MAX_MAC_LEN]) -> Result<(), ErrorStack> {
        let context = self.context.as_ptr();
        let (key, key_len) = self.key.as_ref().map_or((ptr::null(), 0), |k| (k.as_ptr(), k.len()));
        // SAFETY: the context is live and ours alone, and each pointer goes with its own length.
        // A null key means the one before.
        unsafe {
            check(sys::EVP_MAC_init(context, key, key_len, ptr::null()))?;
            for part in parts.iter().filter(|part| !part.is_empty()) {
                check(sys::EVP_MAC_update(context, part.as_ptr(), part.len()))?;
            }
            check(sys::EVP_MAC_final(context, mac.as_mut_ptr(), &mut 0, mac.len()))?;
        }
        self.key.take_if(|_| openssl::version::number() >= RESTARTS_WITHOUT_KEY_SINCE);
        Ok(())
    }
}

impl Drop for HmacContext {
    fn drop(&mut self) {
        // SAFETY: the context is live and never used again.
        unsafe { sys::EVP_MAC_CTX_free(self.context.as_ptr()) }
    }
}
