//! The loopback connection between the callers and the service.
//!
//! It speaks HTTP/2, where a caller gives up by resetting its stream. Under HTTP/1.1 each waiting caller
//! would hold two file descriptors, and each timeout would use up a port.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http2::SendRequest;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tidegate::Priority;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

/// HTTP/2's defaults cap open and reset streams, and would act as a limiter of their own.
const AMPLE_STREAMS: usize = 1 << 20;

/// The service runs until the last clone is dropped.
#[derive(Clone)]
pub struct Connection {
    sender: SendRequest<Empty<Bytes>>,
    _stop: Arc<DropGuard>,
}

impl Connection {
    /// A service that `computes` gets a thread of its own, or it would hold up the callers too.
    pub async fn to(service: Router, computes: bool) -> anyhow::Result<Self> {
        let (caller_end, service_end) = socket_pair().await.context("cannot connect over loopback")?;
        let stop = CancellationToken::new();
        if computes {
            serve_on_own_thread(service_end, service, stop.clone())
                .context("cannot start the service's thread")?;
        } else {
            tokio::spawn(serve(service_end, service));
        }
        let (sender, client) = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
            .initial_max_send_streams(AMPLE_STREAMS)
            .max_concurrent_reset_streams(AMPLE_STREAMS)
            .max_local_error_reset_streams(None)
            .handshake(TokioIo::new(caller_end))
            .await
            .context("cannot start HTTP/2 over loopback")?;
        tokio::spawn(client);
        Ok(Self { sender, _stop: Arc::new(stop.drop_guard()) })
    }

    pub async fn get(&mut self, class: Priority) -> anyhow::Result<StatusCode> {
        let request = Request::get(format!("http://localhost/{class}")).body(Empty::new())?;
        let response = self.sender.send_request(request).await?;
        let status = response.status();
        response.into_body().collect().await?;
        Ok(status)
    }
}

/// If either end fails, so do the requests, which report it.
async fn serve(socket: TcpStream, service: Router) -> hyper::Result<()> {
    hyper::server::conn::http2::Builder::new(TokioExecutor::new())
        .max_concurrent_streams(AMPLE_STREAMS as u32)
        .max_pending_accept_reset_streams(AMPLE_STREAMS)
        .max_local_error_reset_streams(None)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(service))
        .await
}

/// On `stop` the backlog is dropped, so that it takes no CPU from the next run.
fn serve_on_own_thread(socket: TcpStream, service: Router, stop: CancellationToken) -> std::io::Result<()> {
    let socket = socket.into_std()?;
    let serve_until_stopped = move || -> std::io::Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            tokio::spawn(serve(TcpStream::from_std(socket)?, service));
            stop.cancelled().await;
            Ok(())
        })
    };
    std::thread::Builder::new().name("service".into()).spawn(serve_until_stopped).map(drop)
}

async fn socket_pair() -> std::io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let caller_end = TcpStream::connect(listener.local_addr()?).await?;
    loop {
        let (service_end, peer) = listener.accept().await?;
        if peer == caller_end.local_addr()? {
            caller_end.set_nodelay(true)?;
            service_end.set_nodelay(true)?;
            return Ok((caller_end, service_end));
        }
    }
}
